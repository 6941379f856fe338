-- name: GetAuthor :one
SELECT /* sqlcollapse max-age=1h tag=author:$1 */ * FROM authors WHERE id = $1;

-- name: ListAuthors :many
SELECT /* sqlcollapse max-age=1h tag=authors */ * FROM authors ORDER BY id;

-- name: RenameAuthor :exec
UPDATE /* sqlcollapse tag=author:$1 tag=authors */ authors SET name = $2 WHERE id = $1;

-- name: SetBios :batchone
UPDATE /* sqlcollapse tag=author:$1 tag=authors */ authors SET bio = $2 WHERE id = $1 RETURNING name;

-- name: AddAuthors :copyfrom
INSERT INTO authors (id, name) VALUES ($1, $2);

-- name: SetTenant :exec
SELECT set_config('app.tenant', sqlc.arg(tenant)::text, true);
