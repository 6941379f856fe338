// Package sqlcollapse takes repeated reads off a database. It wraps a database/sql driver. When many callers make the
// same read at once, one query runs, and each caller gets its own copy of the rows. It can also cache results.
//
//	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{Pool: sqlcollapse.Pool{MaxOpen: 10}})
//	...
//	row := db.QueryRowContext(ctx, "SELECT /* sqlcollapse */ name FROM products WHERE id = $1", id)
//
// The README leads to the manual.
//
// # Opening a database
//
// [Open] wraps a driver that is already registered. [Register] and [Wrap] take a driver, and [NewConnector] takes a
// connector. Set the connection limit in [Pool], because [database/sql.DB.SetMaxOpenConns] also limits how many callers
// can share one query. For a pgxpool, see package pgxcollapse.
//
// # Marking reads
//
// Only marked reads are shared. Mark them with the comment /* sqlcollapse */, [Allow], [Config].Match or [ModeAll].
// Reads in a transaction also need [Config].ShareInTx.
//
// Any other call "runs alone": it goes to the database as it would without this package. So does a marked call that
// might write, or that is under [Bypass].
//
// Two calls share only if they have the same SQL, arguments, transaction settings and scope. Any context value that the
// driver reads must match too, such as a tenant that a hook sets on the connection.
//
// # Freshness
//
// By default, a read sees every earlier write through the same [database/sql.DB]. With [Strict] it sees everyone's
// writes. With [Relaxed] it may miss very recent ones.
//
// # Caching
//
// On PostgreSQL, [Config].Changes caches each marked read until its rows change. On any database, [MaxAge] caches a read
// for a fixed time, and a write with the same tag evicts it sooner. See [WithTags].
//
// # Watching
//
// [ConnectorOf] gives access to [Connector.Stats] and [Connector.SetMode]. [Config].OnQuery gets an [Event] for each
// marked query, which says how the query was answered.
//
// Some names in this package use the word "flight". It means a running query that callers can share.
package sqlcollapse
