version: "2"
sql:
  - engine: postgresql
    schema: schema.sql
    queries: query.sql
    gen:
      go:
        package: sqldb
        out: sqldb
        query_parameter_limit: 3
        emit_interface: true
  - engine: postgresql
    schema: schema.sql
    queries: query.sql
    gen:
      go:
        package: pgxdb
        out: pgxdb
        sql_package: pgx/v5
        query_parameter_limit: 3
        overrides:
          - db_type: timestamptz
            go_type: time.Time
