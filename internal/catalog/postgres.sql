/* sqlcollapse asks what views, row policies and functions do.

Each row is a fact about all the relations or functions of one name: kind, name, policy, fact, value and schema. Names
and values are in hexadecimal, so that the client's encoding does not matter. A database with over 1,000 schemas
answers only with a row of the kind large.

It reads the stored trees and not pg_get_viewdef, which locks every table that it prints. It would wait for a
migration, and run out of locks among thousands of schemas.

A limit of NULL drops no row, but makes the planner expect fewer. Otherwise it would compile the question to machine
code in a large database, which takes over 100 ms. */
WITH RECURSIVE asked(class, id) AS (
	SELECT tableoid, oid FROM pg_catalog.pg_class WHERE relname = ANY (ARRAY(
		SELECT convert_from(decode(h, 'hex'), 'UTF8')::name FROM unnest(string_to_array('@relations', ',')) h))
	UNION ALL
	SELECT tableoid, oid FROM pg_catalog.pg_proc WHERE proname = ANY (ARRAY(
		SELECT convert_from(decode(h, 'hex'), 'UTF8')::name FROM unnest(string_to_array('@functions', ',')) h))
), reached(class, id) AS (
	/* What those depend on is answered too, which saves a round trip. */
	(SELECT class, id FROM asked LIMIT 8)
	UNION
	SELECT d.refclassid, d.refobjid FROM reached r, LATERAL (
		SELECT tableoid, oid FROM pg_catalog.pg_rewrite WHERE ev_class = r.id AND rulename = '_RETURN'
		UNION ALL SELECT tableoid, oid FROM pg_catalog.pg_policy WHERE polrelid = r.id
	) part JOIN pg_catalog.pg_depend d ON d.classid = part.tableoid AND d.objid = part.oid
	WHERE d.refclassid IN ('pg_catalog.pg_class'::regclass, 'pg_catalog.pg_proc'::regclass)
), found AS (
	SELECT ARRAY(SELECT id FROM asked UNION ALL SELECT id FROM reached) AS ids
), relation AS (
	SELECT oid, relname, relnamespace, relkind, relrowsecurity, relhassubclass FROM pg_catalog.pg_class
	WHERE relname = ANY (ARRAY(SELECT DISTINCT relname FROM pg_catalog.pg_class WHERE oid = ANY ((SELECT ids FROM found)::oid[])))
		AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
		AND relnamespace <> ALL (ARRAY(SELECT oid FROM pg_catalog.pg_namespace WHERE nspname = 'information_schema'))
	LIMIT (SELECT NULL::int8)
), partly_foreign(id) AS (
	/* The foreign tables, and the tables that have one among their partitions or children, at any depth. */
	SELECT ftrelid FROM pg_catalog.pg_foreign_table
	UNION
	SELECT inhparent FROM partly_foreign JOIN pg_catalog.pg_inherits ON inhrelid = id
), routine AS (
	SELECT p.oid, proname, pronamespace, prosrc, proargdefaults, prokind,
		CASE WHEN prosrc = '' THEN to_jsonb(p) ->> 'prosqlbody' END AS tree,
		lanname IN ('sql', 'plpgsql') AS readable,
		CASE WHEN provolatile = 'v' OR lanname NOT IN ('sql', 'plpgsql', 'c', 'internal') THEN 'volatile'
			/* Such a function may get its rows from a query that it is given as a string, as crosstab does. */
			WHEN provolatile = 's' AND lanname = 'c' AND proretset THEN 'volatile'
			WHEN provolatile = 'i' AND (lanname IN ('c', 'internal') OR EXISTS (
				SELECT FROM pg_catalog.pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e' OFFSET 0)) THEN 'pure'
			ELSE 'stable' END AS nature
	FROM pg_catalog.pg_proc p, LATERAL (SELECT lanname FROM pg_catalog.pg_language WHERE oid = prolang OFFSET 0) l
	WHERE proname = ANY (ARRAY(SELECT DISTINCT proname FROM pg_catalog.pg_proc WHERE oid = ANY ((SELECT ids FROM found)::oid[])))
		AND p.oid >= 16384
), tree(kind, name, policy, namespace, tree) AS (
	SELECT 'view', relname, ''::name, relnamespace,
		(SELECT ev_action::text FROM pg_catalog.pg_rewrite WHERE ev_class = r.oid AND rulename = '_RETURN')
	FROM relation r WHERE relkind = 'v'
	UNION ALL
	SELECT 'view', relname, polname, relnamespace, polqual::text FROM relation r, LATERAL (
		SELECT polname, polqual FROM pg_catalog.pg_policy WHERE polrelid = r.oid AND polcmd IN ('r', '*') OFFSET 0) p
	WHERE relrowsecurity
	UNION ALL
	SELECT 'function', proname, '', pronamespace, pg_catalog.concat(tree, proargdefaults::text, CASE WHEN prokind = 'a' THEN (
		SELECT string_agg(' :funcid ' || refobjid, '') FROM pg_catalog.pg_depend
		WHERE classid = 'pg_catalog.pg_proc'::regclass AND objid = r.oid AND refclassid = classid) END)
	FROM routine r
), node AS (
	SELECT DISTINCT kind, name, policy, namespace, split_part(m[1], ' ', 1) AS label,
		nullif(split_part(m[1], ' ', 2), '')::oid AS number
	FROM tree, regexp_matches(tree, ':(?:funcid|aggfnoid|winfnoid|relid) [0-9]+', 'g') m
	LIMIT (SELECT NULL::int8)
), fact(kind, name, policy, fact, value, schema) AS (
	SELECT 'view', relname, ''::name, CASE WHEN count(*) > 1 THEN 'ambiguous' ELSE '' END, '', ''::name FROM relation GROUP BY relname
	UNION
	SELECT 'view', relname, '', CASE WHEN relrowsecurity THEN 'a row policy' ELSE 'a foreign server' END, '', ''
	FROM relation r WHERE relrowsecurity OR relkind = 'f' OR relhassubclass AND oid = ANY (ARRAY(SELECT id FROM partly_foreign))
	UNION
	SELECT 'function', proname, '', CASE WHEN bool_or(nature = 'volatile') THEN 'volatile' ELSE max(nature) END, '',
		(SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = min(pronamespace) AND oid = max(pronamespace))
	FROM routine GROUP BY proname
	UNION
	SELECT 'function', proname, '', 'body', prosrc, '' FROM routine WHERE readable
	UNION
	SELECT kind, name, policy, 'relation', relname::text, CASE WHEN standard THEN 'information_schema' ELSE '' END::name
	FROM node, LATERAL (
		SELECT relname, relnamespace = to_regnamespace('information_schema') AS standard
		FROM pg_catalog.pg_class WHERE oid = number OFFSET 0) c
	WHERE label = ':relid' AND (relname <> name OR kind = 'function' OR standard)
	UNION
	SELECT kind, name, policy, CASE WHEN number < 16384 THEN 'builtin' WHEN near THEN 'call on path' ELSE 'call' END, proname::text,
		CASE WHEN NOT near THEN (SELECT nspname FROM pg_catalog.pg_namespace WHERE oid = pronamespace) END
	FROM node, LATERAL (
		SELECT proname, pronamespace, number < 16384 OR pronamespace = namespace OR pg_function_is_visible(oid) AS near
		FROM pg_catalog.pg_proc WHERE oid = number OFFSET 0) p
	WHERE label <> ':relid'
	UNION
	SELECT kind, name, policy, fact, value, '' FROM tree, LATERAL (VALUES
		('keyword', 'FOR UPDATE or FOR SHARE', strpos(tree, ':hasForUpdate true') > 0),
		('keyword', 'TABLESAMPLE', strpos(tree, '{TABLESAMPLECLAUSE') > 0),
		('clock', 'current_timestamp', strpos(tree, '{SQLVALUEFUNCTION') > 0 AND tree ~ 'SQLVALUEFUNCTION :op [0-8] '),
		('session', 'current_user', strpos(tree, '{SQLVALUEFUNCTION') > 0 AND tree ~ 'SQLVALUEFUNCTION :op (9|1[0-9]) ')
	) test(fact, value, holds) WHERE holds
	UNION
	/* Where some text is cast to a time when the view is read, a constant may say now or the like. The types are the
	dates and times, and their arrays, ranges and multiranges. */
	SELECT kind, name, policy, 'constant', m[1], '' FROM (
		SELECT * FROM tree
		WHERE strpos(tree, '{COERCEVIAIO') > 0
			AND tree ~ ':resulttype (108[23]|111[45]|118[2-5]|1266|1270|390[89]|391[0-3]|453[3-5]) '
	) casting, regexp_matches(tree, ':constvalue [0-9]+ [[]([-0-9 ]*)', 'g') m
	UNION
	SELECT 'list', proname, '', CASE WHEN pronargs = 0 OR pronargs - pronargdefaults > 1 THEN ''
		WHEN (SELECT typtype IN ('c', 'd', 'p') FROM pg_catalog.pg_type WHERE oid = proargtypes[0]) THEN 'row' ELSE 'value' END, '', ''
	FROM unnest(ARRAY(SELECT oid FROM pg_catalog.pg_proc WHERE @list AND oid >= 16384)) id,
		LATERAL (SELECT * FROM pg_catalog.pg_proc WHERE oid = id AND prokind <> 'p' OFFSET 0) p
), size(large) AS (
	SELECT NOT @anySize AND EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE left(nspname, 3) <> 'pg_' OFFSET 1000)
), encoding(target) AS (
	/* A database in SQL_ASCII may hold any bytes, and converting them would fail. */
	SELECT CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name
)
SELECT kind, encode(convert_to(name::text, target), 'hex'), encode(convert_to(policy::text, target), 'hex'), fact,
	encode(convert_to(value, target), 'hex'), encode(convert_to(schema::text, target), 'hex')
FROM fact, encoding WHERE NOT (SELECT large FROM size)
UNION ALL SELECT 'large', '', '', '', '', '' FROM size WHERE large
