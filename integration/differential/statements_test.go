package differential

import "github.com/jackc/pgx/v5"

// A statement is SQL that a script may send. Unless it has an argument of its own, $1 is a number from 1 to 3.
type statement struct {
	sql       string
	argument  any
	readTags  []string // all that a cached result depends on, with "note:$1" for one note; nil if it is never cached
	writeTags []string
	global    bool
	clock     bool // it returns the transaction's time
}

var (
	oneNote  = []string{"note:$1", "schema"}
	allNotes = []string{"notes", "schema"}
	noteTags = []string{"note:$1", "notes"}

	// everyTag covers any write.
	everyTag = []string{"note:1", "note:2", "note:3", "notes", "events", "schema"}
)

var (
	readNote   = statement{sql: "SELECT tenant, version FROM notes WHERE id = $1 ORDER BY tenant", readTags: oneNote}
	readNotes  = statement{sql: "SELECT tenant, id, version, parent FROM notes WHERE id <= $1 ORDER BY tenant, id", readTags: allNotes}
	readEvents = statement{sql: "SELECT what FROM events ORDER BY what", readTags: []string{"events"}}
	readFlag   = statement{sql: "SELECT enabled FROM public.flags WHERE id = $1", readTags: []string{"schema"}, global: true}

	// readAtGate and writeAtGate wait while the gate $2 is shut.
	readAtGate  = statement{sql: "SELECT tenant, version FROM notes WHERE id = $1 AND (SELECT gate($2)) ORDER BY tenant"}
	writeAtGate = statement{sql: "INSERT INTO events SELECT 'late' || $1::int WHERE gate($2)", writeTags: []string{"events"}}

	// readOrg remembers its answer until its transaction ends, so it shows reads that were given the same one.
	readOrg = statement{sql: "SELECT org_of($1)"}
)

// validReads can always be prepared.
var validReads = []statement{
	readNote, readNote, readNote, readNote, readNotes, readEvents, readFlag,
	{sql: "SELECT count(*), sum(version), max(parent) FROM notes", readTags: allNotes},
	{sql: "SELECT to_timestamp(0)::text, $1::int", readTags: []string{"schema"}},                    // shows the time zone
	{sql: "SELECT n, 6 / (n - 2) FROM generate_series($1::int, 3) n", readTags: []string{"schema"}}, // fails at 2
}

var readLabels = statement{sql: "SELECT * FROM labels", readTags: []string{"schema"}}

// fragileReads cannot always be prepared.
var fragileReads = []statement{
	readLabels,
	{sql: "SELECT missing FROM notes WHERE id = $1", readTags: oneNote},
	{sql: "SELECT n FROM scratch"},
}

// privateReads lock, or have an answer that is their transaction's own.
var privateReads = []statement{
	{sql: "SELECT tenant, version FROM notes WHERE id = $1 ORDER BY tenant FOR UPDATE SKIP LOCKED"},
	{sql: "SELECT current_setting('transaction_isolation'), current_setting('transaction_read_only')"},
	{sql: "SELECT coalesce(current_setting('app.tenant', true), '')"},
	{sql: "SELECT now()::text", clock: true},
	{sql: "SELECT $1::timestamptz::text", argument: "now", clock: true},
	{sql: "SELECT @at::timestamptz::text", argument: pgx.NamedArgs{"at": "now"}, clock: true},
	{sql: "SELECT lower($1::tstzrange)::text", argument: "[now,)", clock: true},
}

// A write skips the rows that another transaction has locked, since waiting for that one would never end.
const unlocked = " WHERE ctid = ANY (ARRAY(SELECT ctid FROM notes WHERE id = $1 FOR UPDATE SKIP LOCKED))"

var writeNote = statement{sql: "UPDATE notes SET version = version + 1" + unlocked, writeTags: noteTags}

var writes = []statement{
	writeNote, writeNote, writeNote,
	{sql: "UPDATE notes SET version = version * 2 + 1" + unlocked + " RETURNING version", writeTags: noteTags},
	{sql: "WITH w AS (UPDATE notes SET version = version + 5" + unlocked + " RETURNING 1) SELECT count(*) FROM w", writeTags: noteTags},
	{sql: "UPDATE notes SET parent = id + 1" + unlocked, writeTags: noteTags}, // for note 3 the commit fails
	{sql: "INSERT INTO events SELECT coalesce(current_setting('app.tenant', true), '') || $1::int", writeTags: []string{"events"}},
}

const setTenant = "SELECT set_config('app.tenant', $1, true)"

var seeAllTenants = statement{sql: "SET LOCAL ROLE pg_read_all_data"}

var setups = []statement{
	{sql: setTenant, argument: "a"},
	{sql: setTenant, argument: "a"},
	{sql: setTenant, argument: "b"},
	{sql: "SELECT set_config('app.tenant', 'b', true), set_config('app.user', 'u', true)"},
	{sql: "SET LOCAL app.tenant = 'a'"},
	{sql: "set local app.tenant to 'b';"},
	{sql: "SET LOCAL search_path = other, public"},
	seeAllTenants,
	{sql: "SET LOCAL TIME ZONE 'Asia/Tokyo'"},
	{sql: "SET LOCAL statement_timeout = '5min'"},
	{sql: "SET LOCAL app.tenant TO DEFAULT"},
	{sql: "SELECT set_config('role', $1, true)", argument: "none"},
}

var failingSetups = []statement{
	{sql: "SET LOCAL ROLE nobody_at_all"},
	{sql: "SELECT set_config('statement_timeout', $1, true)", argument: "soon"},
}

var typedEnds = []statement{{sql: "COMMIT"}, {sql: "ROLLBACK"}, {sql: "commit and chain"}, {sql: "ROLLBACK AND CHAIN"}, {sql: "END;"}}

// controls change the course of a transaction.
var controls = []statement{
	{sql: "SAVEPOINT a"},
	{sql: "SAVEPOINT a"},
	{sql: "ROLLBACK TO a"},
	{sql: "ROLLBACK TO SAVEPOINT a"},
	{sql: "RELEASE a"},
	{sql: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"},
	{sql: "SET TRANSACTION READ ONLY"},
	{sql: "SET LOCAL transaction_read_only = on"},
	{sql: "SET LOCAL app.tenant = 'b'; SET LOCAL search_path = other, public"},
	{sql: "INSERT INTO events VALUES ('first'); COMMIT; BEGIN", writeTags: []string{"events"}},
	{sql: "SET CONSTRAINTS ALL IMMEDIATE"},
	{sql: "CREATE TEMP TABLE scratch ON COMMIT DROP AS SELECT count(*) AS n FROM notes"},
}

var (
	migrations = []statement{
		{sql: "CREATE OR REPLACE VIEW labels AS SELECT 1 AS label", writeTags: []string{"schema"}},
		{sql: "CREATE OR REPLACE VIEW labels AS SELECT 2 AS label", writeTags: []string{"schema"}},
		{sql: "DROP VIEW labels", writeTags: []string{"schema"}},
		{sql: "BEGIN; TRUNCATE events; COMMIT", writeTags: []string{"events"}},
	}
	changeColumns = statement{
		sql:       "DROP VIEW IF EXISTS labels; CREATE VIEW labels AS SELECT 'x'::text AS label, 2.5 AS weight",
		writeTags: []string{"schema"},
	}
)
