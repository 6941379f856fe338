/* sqlcollapse asks about the tables of the statement that it has just had explained. The answer is one JSON object, for
the type facts. */
WITH locked AS MATERIALIZED (
	SELECT c.oid, relname, relnamespace, relkind, relpersistence, relam, relreplident, relrowsecurity, relhassubclass, relispartition,
		reltype, reltoastrelid, relpages, reltuples
	FROM pg_catalog.pg_class c
	WHERE oid = ANY ((SELECT '{@locked}'::oid[])::oid[])
), publication AS (
	SELECT * FROM pg_catalog.pg_publication WHERE pubname = convert_from(decode('@publication', 'hex'), 'UTF8')
), definition(owner, text, tree) AS (
	SELECT 'the view ' || oid::regclass, pg_get_viewdef(oid),
		(SELECT ev_action::text FROM pg_catalog.pg_rewrite WHERE ev_class = locked.oid AND rulename = '_RETURN')
	FROM locked WHERE relkind = 'v'
	UNION ALL
	/* Behind a view, the policies of the view's owner may apply. */
	SELECT 'a row policy of ' || polrelid::regclass, pg_get_expr(polqual, polrelid), polqual::text
	FROM locked JOIN pg_catalog.pg_policy ON polrelid = locked.oid
	WHERE relrowsecurity AND polcmd IN ('r', '*') AND polqual IS NOT NULL AND (
		EXISTS (SELECT FROM locked WHERE relkind = 'v')
		OR row_security_active(polrelid) AND EXISTS (
			SELECT FROM unnest(polroles) r WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END))
), stale(id) AS (
	/* The columns of a table's children are printed with the names that a view or policy has stored for its parent's. */
	SELECT m[2]::oid FROM definition, regexp_matches(tree, ':colnames [(]((?:[^)\\]|\\.)*)[)][}] :rtekind 0 :relid ([0-9]+)', 'g') m
	WHERE m[2]::oid IN (SELECT oid FROM locked WHERE relhassubclass) AND EXISTS (
		SELECT FROM pg_catalog.pg_attribute, string_to_array(m[1], ' ') stored
		WHERE attrelid = m[2]::oid AND NOT attisdropped AND stored[attnum] <> '"' || attname || '"')
), attribute AS (
	SELECT attrelid, attnum, attname, attnotnull, attgenerated, atttypid, attcollation, chain, base
	FROM locked JOIN pg_catalog.pg_attribute ON attrelid = locked.oid, LATERAL (
		WITH RECURSIVE under(id, depth) AS (
			SELECT atttypid, 0
			UNION ALL
			SELECT (SELECT typbasetype FROM pg_catalog.pg_type WHERE oid = id), depth + 1 FROM under WHERE id >= 16384)
		SELECT array_agg(id) AS chain, (array_agg(id ORDER BY depth DESC))[1] AS base FROM under WHERE id <> 0) types
	WHERE attnum > 0 AND NOT attisdropped
), own_operator AS MATERIALIZED (
	SELECT oprname, oprleft, oprright, oprcode FROM pg_catalog.pg_operator WHERE oid >= 16384
), own_equals(type) AS MATERIALIZED (
	/* The types that a user's = compares with one of those that a condition's value can have. */
	SELECT type FROM own_operator, LATERAL (VALUES (oprleft, oprright), (oprright, oprleft)) side(type, other)
	WHERE oprname = '=' AND (other < 16384 OR (SELECT typtype = 'e' FROM pg_catalog.pg_type WHERE oid = other))
), loose AS (
	SELECT oid, collname FROM pg_catalog.pg_collation WHERE oid >= 16384 AND NOT collisdeterministic
)
SELECT json_build_object(
	'Explained', current_setting('sqlcollapse.plan')::json,
	'Version', current_setting('server_version_num')::int,
	'Encoding', current_setting('client_encoding'),
	'StandardStrings', current_setting('standard_conforming_strings')::bool,
	'Publication', (SELECT json_build_object('Quoted', quote_ident(pubname), 'ViaRoot', pubviaroot,
		'Complete', pubinsert AND pubupdate AND pubdelete AND pubtruncate) FROM publication),
	'Definitions', ARRAY(SELECT json_build_object('Owner', owner, 'Text', text) FROM definition ORDER BY owner, text),
	'Types', (SELECT json_object_agg(format_type(id::regtype, NULL), class) FROM (VALUES
		('int2', 'integer'), ('int4', 'integer'), ('int8', 'integer'), ('bool', 'boolean'), ('pg_catalog.uuid', 'uuid'),
		('pg_catalog.text', 'text'), ('varchar', 'text')
		UNION SELECT oid::regtype::text, 'enum' FROM pg_catalog.pg_type WHERE oid = ANY (ARRAY(SELECT base FROM attribute)) AND typtype = 'e'
	) known(id, class)),
	'LooseColumn', EXISTS (SELECT FROM attribute WHERE attcollation IN (SELECT oid FROM loose)),
	'LooseNames', ARRAY(SELECT collname FROM loose UNION SELECT typname FROM pg_catalog.pg_type
		WHERE EXISTS (SELECT FROM loose) AND typcollation IN (SELECT oid FROM loose)),
	'CuttingDomains', ARRAY(SELECT DISTINCT typname FROM pg_catalog.pg_type
		WHERE oid >= 16384 AND typtype = 'd' AND (typtypmod <> -1 OR typbasetype >= 16384)),
	'Implied', ARRAY(SELECT jsonb_build_object('Operator', operator, 'Types', types, 'Function', proname) FROM (
		SELECT oprname, NULL::name[], oprcode::oid FROM own_operator
		UNION
		SELECT NULL, CASE WHEN NOT EXISTS (SELECT FROM attribute WHERE base >= 16384 AND chain && ARRAY[castsource, casttarget])
			THEN ARRAY(SELECT typname FROM pg_catalog.pg_type WHERE oid IN (castsource, casttarget) AND oid >= 16384) END, castfunc
		FROM pg_catalog.pg_cast WHERE oid >= 16384
	) implied(operator, types, function), LATERAL (
		SELECT proname FROM pg_catalog.pg_proc WHERE oid = function AND NOT (provolatile = 'i' AND prolang IN (12, 13)) OFFSET 0) p),
	'Relations', ARRAY(SELECT json_build_object(
		'ID', c.oid::int8, 'Name', relname, 'Quoted', c.oid::regclass::text,
		'Schema', (SELECT CASE WHEN relpersistence = 't' THEN 'pg_temp' ELSE nspname END FROM pg_catalog.pg_namespace WHERE oid = relnamespace),
		'Kind', relkind, 'Persistence', relpersistence, 'Heap', relam = 2, 'Identity', relreplident,
		'Partition', relispartition, 'Child', cardinality(family) > 1,
		'Stale', family && ARRAY(SELECT id FROM stale),
		'Published', EXISTS (SELECT FROM publication p WHERE puballtables
			OR EXISTS (SELECT FROM pg_catalog.pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY (publishers))
			OR EXISTS (SELECT FROM pg_catalog.pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid IN (
				SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = ANY (publishers)))),
		'Filtered', EXISTS (SELECT FROM pg_catalog.pg_publication_rel WHERE prpubid = (SELECT oid FROM publication)
			AND prrelid = ANY (publishers) AND (prqual IS NOT NULL OR prattrs IS NOT NULL)),
		'ColumnList', EXISTS (SELECT FROM pg_catalog.pg_publication_rel WHERE prrelid = ANY (publishers) AND prattrs IS NOT NULL),
		'RowBytes', ((greatest(relpages - 1, 0) * current_setting('block_size')::float8
			+ coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0)) / greatest(reltuples, 1))::int8,
		'Columns', ARRAY(SELECT json_build_object(
			'Name', attname, 'Quoted', quote_ident(attname), 'Type', format_type(base, NULL), 'NotNull', attnotnull,
			'Generated', attgenerated <> '',
			'Key', coalesce(attnum = ANY (key), false),
			'OwnEquals', ARRAY(SELECT type FROM own_equals) && (chain || CASE
				WHEN base >= 16384 THEN 'anyenum'::regtype WHEN base = 'varchar'::regtype THEN 'pg_catalog.text'::regtype END::oid)
		) FROM attribute WHERE attrelid = c.oid ORDER BY attnum))
	FROM locked c, LATERAL (
		WITH RECURSIVE up(id) AS (
			SELECT c.oid UNION SELECT unnest(ARRAY(SELECT inhparent FROM pg_catalog.pg_inherits WHERE inhrelid = id AND NOT inhdetachpending)) FROM up)
		SELECT array_agg(id) AS family,
			CASE WHEN relispartition THEN array_agg(id) ELSE ARRAY[c.oid] END AS publishers,
			(SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_catalog.pg_index
				WHERE indrelid = c.oid AND indisvalid AND indimmediate
					AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) AS key
		FROM up) more
	ORDER BY c.oid)
)::text
