/* sqlcollapse asks which tables and views the statement uses that it has just had explained.

The locks say which those are, since a plan leaves out views, parents and the tables of needless joins. The answer is one
JSON object, for the type usedObjects. */
WITH RECURSIVE locked(id) AS (
	SELECT oid FROM pg_catalog.pg_class
	WHERE oid = ANY (ARRAY(SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384))
		AND relkind NOT IN ('i', 'I', 't')
), family(id) AS (
	SELECT id FROM locked
	UNION
	SELECT unnest(ARRAY(SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = id)) FROM family
)
SELECT json_build_object(
	'Locked', ARRAY(SELECT id::int8 FROM locked),
	'Relations', ARRAY(SELECT id::int8 FROM family ORDER BY id),
	'Schemas', ARRAY(SELECT oid::int8 FROM pg_catalog.pg_namespace WHERE nspname = ANY (current_schemas(false)))
)::text
