/* sqlcollapse asks about the functions of some names, in all schemas. The answer is a JSON array, for the type function.

An aggregate gets a body that calls the functions of which it is made. */
SELECT coalesce(json_agg(f), '[]')::text FROM (
	SELECT DISTINCT proname AS "Name", p.oid < 16384 AS "Builtin", provolatile AS "Volatility", proretset AS "ReturnsSet",
		pronargs = 0 AND prokind = 'f' AS "NoArguments", lanname = 'sql' AS "Inlinable",
		pronargs > 0 AND pronargs - pronargdefaults <= 1 AS "TakesOne",
		coalesce((SELECT typtype IN ('c', 'd', 'p') FROM pg_catalog.pg_type WHERE oid = proargtypes[0]), false) AS "TakesRow",
		CASE WHEN p.oid >= 16384 THEN pg_get_expr(proargdefaults, 0) END AS "Defaults",
		CASE WHEN p.oid < 16384 THEN NULL
			WHEN prokind = 'a' THEN (
				SELECT string_agg('SELECT ' || refobjid::regproc || '();', ' ') FROM pg_catalog.pg_depend
				WHERE classid = p.tableoid AND objid = p.oid AND refclassid = classid)
			WHEN provolatile = 'i' AND EXISTS (
				SELECT FROM pg_catalog.pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e' OFFSET 0) THEN NULL
			WHEN lanname IN ('sql', 'plpgsql') THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) END AS "Body",
		CASE WHEN p.oid >= 16384 THEN ARRAY(SELECT typname FROM pg_catalog.pg_type
			WHERE oid = ANY (coalesce(proallargtypes, proargtypes::oid[]) || prorettype)) END AS "Types",
		prosqlbody IS NOT NULL AS "Parsed"
	FROM pg_catalog.pg_proc p, LATERAL (SELECT lanname FROM pg_catalog.pg_language WHERE oid = prolang OFFSET 0) l
	WHERE prokind <> 'p' AND proname = ANY (ARRAY(
		SELECT convert_from(decode(h, 'hex'), 'UTF8')::name FROM unnest(string_to_array('@names', ',')) h))
) f
