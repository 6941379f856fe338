// Package sqlcollapse wraps a database/sql driver so that identical reads made at the same time cost one
// execution, and can cache their results. Each caller gets its own replay of the rows. Names in this package call
// such a shared, in-flight query a flight.
//
// # Opening a database
//
// [Open] wraps a driver that is already registered. [Register] and [Wrap] take a driver, and [NewConnector]
// a connector. Move the connection limit from [database/sql.DB.SetMaxOpenConns] to [Pool].MaxOpen: the first
// also limits how many callers can share one query. For a pgxpool, see package pgxcollapse.
//
// # Marking reads
//
// Nothing is shared unless it is marked: by [Allow], by the comment /* sqlcollapse */, by [Config].Match or
// by [ModeAll]. A marked call still runs alone, as on the bare driver, if it might write or has an argument that
// cannot be compared exactly. [Bypass] beats every mark. Reads in transactions need [Config].ShareInTx.
//
// Calls share only if their SQL, arguments, transaction settings and scope are equal, and so are the context values
// that the driver reads, such as a tenant that a hook sets on the connection.
//
// # Freshness
//
// By default a call sees every write that was made through its [database/sql.DB] before it began. [Strict]
// extends that to all writers. [Relaxed], [MaxAge], [StaleWhileRevalidate] and [StaleIfError] trade it for
// fewer executions. A write evicts the cached results that have its tags: see [WithTags].
//
// # Watching
//
// [ConnectorOf] leads to [Connector.Stats] and [Connector.SetMode]. [Config].OnQuery is told the [Outcome] of
// each marked query and, if that ran alone, the [Reason].
package sqlcollapse
