-- These are the queries of query.sql, as they are marked when the service follows PostgreSQL's change stream. A marked
-- read is cached until one of its rows changes, whoever changes it. So no write has a mark.

-- name: GetSession :one
SELECT /* sqlcollapse */ * FROM sessions WHERE token = $1;

-- name: DeleteSession :exec
DELETE FROM sessions WHERE token = $1;

-- name: ListFlags :many
SELECT /* sqlcollapse */ * FROM flags ORDER BY name;

-- name: SetTenant :exec
SELECT set_config('app.tenant', $1::text, true);

-- name: GetIssue :one
-- In a transaction a plain mark asks the server, for each cached result, whether anything is on its way. With
-- "own-writes" it asks only after this instance has written. Others' writes then show within milliseconds.
SELECT /* sqlcollapse own-writes */ * FROM issues WHERE id = $1;

-- name: SetIssueStatus :one
UPDATE issues SET status = $2, version = version + 1 WHERE id = $1 RETURNING *;

-- name: ListBoard :many
SELECT /* sqlcollapse own-writes */ * FROM issues WHERE project_id = $1 ORDER BY id DESC LIMIT 20;

-- name: ListAssigned :many
SELECT /* sqlcollapse own-writes */ * FROM issues WHERE assignee_id = $1 ORDER BY id DESC LIMIT 20;

-- name: GetProject :one
SELECT /* sqlcollapse own-writes */ * FROM projects WHERE id = $1;

-- name: GetUser :one
SELECT /* sqlcollapse own-writes */ * FROM users WHERE id = $1;

-- name: RenameUser :one
UPDATE users SET name = $2, version = version + 1 WHERE id = $1 RETURNING *;

-- name: GetSettings :one
SELECT /* sqlcollapse own-writes */ * FROM settings;

-- name: SetTheme :one
UPDATE settings SET theme = $1, version = version + 1 RETURNING *;

-- name: Dashboard :many
-- A busy tenant's events change all the time, so this may be 10 seconds behind. A quiet tenant's result lasts longer.
SELECT /* sqlcollapse max-age=10s */ tenant_id, kind,
    count(*) AS events, count(DISTINCT user_id) AS people, max(id)::bigint AS last_event
FROM events WHERE created_at >= $1
GROUP BY tenant_id, kind ORDER BY kind;

-- name: AddEvent :one
INSERT INTO events (tenant_id, user_id, kind) VALUES ($1, $2, $3) RETURNING id;

-- name: ListInvoices :many
-- Billing has to be exact. With a plain mark it is, and can be cached all the same.
SELECT /* sqlcollapse */ * FROM invoices ORDER BY month DESC LIMIT 12;

-- name: CountSeats :one
SELECT /* sqlcollapse */ count(*) FROM users;
