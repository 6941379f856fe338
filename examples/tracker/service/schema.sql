-- Sessions and flags are read before the tenant is known.

CREATE TABLE sessions (
    token     text PRIMARY KEY,
    tenant_id bigint NOT NULL,
    user_id   bigint NOT NULL
);

CREATE TABLE flags (
    name    text PRIMARY KEY,
    enabled boolean NOT NULL
);

-- Every other row belongs to a tenant.

CREATE TABLE settings (
    tenant_id bigint PRIMARY KEY,
    theme     text NOT NULL,
    version   bigint NOT NULL DEFAULT 0
);

CREATE TABLE users (
    id        bigint PRIMARY KEY,
    tenant_id bigint NOT NULL,
    name      text NOT NULL,
    version   bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON users (tenant_id);

CREATE TABLE projects (
    id        bigint PRIMARY KEY,
    tenant_id bigint NOT NULL,
    name      text NOT NULL
);

CREATE TABLE issues (
    id          bigint PRIMARY KEY,
    tenant_id   bigint NOT NULL,
    project_id  bigint NOT NULL,
    assignee_id bigint NOT NULL,
    title       text NOT NULL,
    status      text NOT NULL,
    version     bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON issues (project_id, id);
CREATE INDEX ON issues (assignee_id, id);

CREATE TABLE events (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  bigint NOT NULL,
    user_id    bigint NOT NULL,
    kind       text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON events (tenant_id, created_at);

CREATE TABLE invoices (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id bigint NOT NULL,
    month     text NOT NULL,
    cents     bigint NOT NULL
);
CREATE INDEX ON invoices (tenant_id, month);

-- Row-level security shows a transaction only the rows of the tenant in app.tenant. No query names the tenant.

ALTER TABLE settings ENABLE ROW LEVEL SECURITY;
ALTER TABLE users    ENABLE ROW LEVEL SECURITY;
ALTER TABLE projects ENABLE ROW LEVEL SECURITY;
ALTER TABLE issues   ENABLE ROW LEVEL SECURITY;
ALTER TABLE events   ENABLE ROW LEVEL SECURITY;
ALTER TABLE invoices ENABLE ROW LEVEL SECURITY;

CREATE POLICY tenant ON settings USING (tenant_id = current_setting('app.tenant')::bigint);
CREATE POLICY tenant ON users    USING (tenant_id = current_setting('app.tenant')::bigint);
CREATE POLICY tenant ON projects USING (tenant_id = current_setting('app.tenant')::bigint);
CREATE POLICY tenant ON issues   USING (tenant_id = current_setting('app.tenant')::bigint);
CREATE POLICY tenant ON events   USING (tenant_id = current_setting('app.tenant')::bigint);
CREATE POLICY tenant ON invoices USING (tenant_id = current_setting('app.tenant')::bigint);
