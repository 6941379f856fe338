-- name: GetSession :one
-- A mark goes after the first word, because sqlc takes a comment on a line of its own out of the query.
-- This one caches the row for a minute, or until a write with the same tag. "local" keeps it out of Redis, since
-- the query is cheaper than a trip there.
SELECT /* sqlcollapse max-age=1m tag=session:$1 local */ * FROM sessions WHERE token = $1;

-- name: DeleteSession :exec
DELETE /* sqlcollapse tag=session:$1 */ FROM sessions WHERE token = $1;

-- name: ListFlags :many
-- Flags are the same for everyone, and another program sets them. They are refreshed in the background, so no
-- request waits for them.
SELECT /* sqlcollapse global max-age=5s stale-while-revalidate=1m local */ * FROM flags ORDER BY name;

-- name: SetTenant :exec
-- The reads that follow in the transaction share results only with those of the same tenant.
SELECT set_config('app.tenant', sqlc.arg(tenant)::text, true);

-- name: GetIssue :one
SELECT /* sqlcollapse max-age=1m tag=issue:$1 local */ * FROM issues WHERE id = $1;

-- name: SetIssueStatus :one
UPDATE /* sqlcollapse tag=issue:$1 */ issues SET status = $2, version = version + 1 WHERE id = $1 RETURNING *;

-- name: ListBoard :many
-- No argument says which writes change a list, so its tag comes from the context.
SELECT /* sqlcollapse max-age=1m local */ * FROM issues WHERE project_id = $1 ORDER BY id DESC LIMIT 20;

-- name: ListAssigned :many
SELECT /* sqlcollapse max-age=1m local */ * FROM issues WHERE assignee_id = $1 ORDER BY id DESC LIMIT 20;

-- name: GetProject :one
SELECT /* sqlcollapse max-age=1m local */ * FROM projects WHERE id = $1;

-- name: GetUser :one
SELECT /* sqlcollapse max-age=1m tag=user:$1 local */ * FROM users WHERE id = $1;

-- name: RenameUser :one
UPDATE /* sqlcollapse tag=user:$1 */ users SET name = $2, version = version + 1 WHERE id = $1 RETURNING *;

-- name: GetSettings :one
SELECT /* sqlcollapse max-age=1m local */ * FROM settings;

-- name: SetTheme :one
UPDATE settings SET theme = $1, version = version + 1 RETURNING *;

-- name: Dashboard :many
-- Events come too often for a tag to be of use, so this may be 10 seconds behind. It is slow enough to be worth
-- sharing between instances, and so is not "local".
SELECT /* sqlcollapse max-age=10s */ tenant_id, kind,
    count(*) AS events, count(DISTINCT user_id) AS people, max(id)::bigint AS last_event
FROM events WHERE created_at >= sqlc.arg(since)
GROUP BY tenant_id, kind ORDER BY kind;

-- name: AddEvent :one
INSERT INTO events (tenant_id, user_id, kind) VALUES ($1, $2, $3) RETURNING id;

-- name: ListInvoices :many
-- Billing has no mark, so it always comes from the database.
SELECT * FROM invoices ORDER BY month DESC LIMIT 12;

-- name: CountSeats :one
SELECT count(*) FROM users;
