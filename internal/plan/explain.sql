DO /* sqlcollapse asks for a statement's plan.

The statement is in hexadecimal, so that no driver takes its parameters for this block's. The plan is left in a setting for
the next question. A prepared statement outlives a rollback, so it is removed here whatever happens.

Only sequential scans are allowed. Their filters then show all of their conditions, also one that a partial index would
make needless. Pruning would hide partitions. */ $sqlcollapse$
DECLARE
	params pg_catalog.regtype[];
	plan pg_catalog.text;
	failure pg_catalog.text;
BEGIN
	PERFORM pg_catalog.set_config(name, value, true) FROM (VALUES
		('lock_timeout', '100ms'), ('jit', 'off'), ('max_parallel_workers_per_gather', '0'), ('quote_all_identifiers', 'off'),
		('plan_cache_mode', 'force_generic_plan'), ('enable_partition_pruning', 'off'), ('constraint_exclusion', 'off'),
		('enable_seqscan', 'on'), ('enable_indexscan', 'off'), ('enable_indexonlyscan', 'off'), ('enable_bitmapscan', 'off'),
		('enable_tidscan', 'off'), ('enable_sort', 'on')) setting(name, value);
	BEGIN
		EXECUTE 'PREPARE sqlcollapse_plan AS ' || pg_catalog.convert_from(pg_catalog.decode('@statement', 'hex'), pg_catalog.pg_client_encoding());
		SELECT parameter_types INTO params FROM pg_catalog.pg_prepared_statements WHERE name = 'sqlcollapse_plan';
		EXECUTE 'EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) EXECUTE sqlcollapse_plan'
			|| coalesce((SELECT '(' || pg_catalog.string_agg('NULL', ',') || ')' FROM pg_catalog.unnest(params)), '') INTO plan;
	EXCEPTION WHEN OTHERS OR query_canceled THEN
		failure := SQLSTATE;
	END;
	IF EXISTS (SELECT FROM pg_catalog.pg_prepared_statements WHERE name = 'sqlcollapse_plan') THEN
		DEALLOCATE sqlcollapse_plan;
	END IF;
	PERFORM pg_catalog.set_config(name, value, true) FROM (VALUES
		('plan_cache_mode', 'auto'), ('enable_indexscan', 'on'), ('enable_indexonlyscan', 'on'), ('enable_bitmapscan', 'on'),
		('sqlcollapse.plan', pg_catalog.json_build_object('Failure', failure, 'Params', params::pg_catalog.text[], 'Plan', plan)::pg_catalog.text)
	) setting(name, value);
END $sqlcollapse$
