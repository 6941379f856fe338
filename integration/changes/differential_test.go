package changes

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/lib/pq"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

var (
	seedCount = flag.Int("differential.seeds", 3, "how many schemas to make up; each gets 200 writes")
	firstSeed = flag.Int("differential.first", 0, "the first seed")
)

// A seed plays some rounds. Each makes up a few queries, and reads them between its writes.
const (
	rounds          = 4
	queriesPerRound = 4
	writesPerRound  = 50
	readsPerWrite   = 3
)

// A playground is a server with an ordinary role. It is private, since a new role on a shared one would end every plan.
type playground struct{ *testserver.Server }

func newPlayground(t *testing.T) playground {
	p := playground{testserver.OwnPostgres(t, testserver.Logical("jit=off")...)}
	p.execute(t, "CREATE ROLE app LOGIN")
	return p
}

func (p playground) execute(t *testing.T, sql string) {
	conn, err := pgx.Connect(context.Background(), p.DSN)
	rig.Must(t, err)
	defer func() { _ = conn.Close(context.Background()) }()
	_, err = conn.Exec(context.Background(), sql)
	rig.Must(t, err)
}

func (p playground) dsn(role, database string) string {
	u := url.URL{Scheme: "postgres", User: url.User(role), Host: p.Addr, Path: database, RawQuery: "sslmode=disable"}
	return u.String()
}

// A world is one database, with another program that writes to it and a stream that follows it.
type world struct {
	*readerPair
	t      *testing.T
	writer *pgx.Conn
	stream *walcollapse.Stream
	script []string // what has been sent, for a failure's message
}

func (p playground) newWorld(t *testing.T, database string, ddl []string) *world {
	p.execute(t, "CREATE DATABASE "+database)
	t.Cleanup(func() { p.execute(t, "DROP DATABASE "+database+" WITH (FORCE)") })
	writer, err := pgx.Connect(t.Context(), p.dsn("postgres", database))
	rig.Must(t, err)
	t.Cleanup(func() { _ = writer.Close(context.Background()) })
	w := &world{t: t, writer: writer}
	w.mustWrite(strings.Join(ddl, ";\n"))

	// A long MaxLag keeps a busy machine from sending reads to the database. Strict reads do not depend on it.
	w.stream, err = walcollapse.New(p.dsn("postgres", database), walcollapse.Config{MaxLag: time.Minute})
	rig.Must(t, err)
	t.Cleanup(func() {
		_ = w.stream.Close()
		p.execute(t, fmt.Sprintf(`DO $$ BEGIN
			WHILE EXISTS (SELECT FROM pg_replication_slots WHERE database = '%s') LOOP PERFORM pg_sleep(0.01); END LOOP; END $$`, database))
	})
	rig.Must(t, w.stream.Ready(t.Context()))
	return w
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\n\nafter:\n%s", fmt.Sprintf(format, args...), strings.Join(w.script, ";\n"))
}

func (w *world) mustWrite(sql string) {
	w.t.Helper()
	if !w.write(sql) {
		w.fail("the server refused %s", sql)
	}
}

// write reports false if a constraint or a missing replica identity forbids the write.
func (w *world) write(sql string) bool {
	w.t.Helper()
	_, err := w.writer.Exec(w.t.Context(), sql)
	var refusal *pgconn.PgError
	if errors.As(err, &refusal) && (strings.HasPrefix(refusal.Code, "23") || refusal.Code == "55000") {
		return false
	}
	w.script = append(w.script, sql)
	if err != nil {
		w.fail("%v", err)
	}
	return true
}

// check reports whether the cache answered.
func (w *world) check(r read) bool {
	w.t.Helper()
	if err := w.compare(w.t.Context(), r); err != nil {
		args, _ := json.Marshal(r.args) // which shows what a pointer leads to
		w.fail("%s with %s for the tenant %q: %v", r.sql, args, r.tenant, err)
	}
	return w.last.Stream.Answered
}

// warm repeats a read until the cache answers it, or the library has said that it never will.
func (w *world) warm(r read) (cached bool) {
	w.t.Helper()
	deadline := time.Now().Add(rig.Patience)
	for pause := time.Duration(0); !w.check(r); pause += time.Millisecond {
		if w.last.Stream.NotCached != "" || w.last.Outcome == sqlcollapse.OutcomeBypassed {
			return false
		}
		if time.Now().After(deadline) {
			w.fail("%s is never cached: %+v", r.sql, w.last)
		}
		time.Sleep(pause) // the plan is made in the background
	}
	return true
}

type tally struct{ writes, queries, cachedQueries, reads, cachedReads atomic.Int64 }

// After each write by another connection, a Strict read has the bare driver's rows.
func TestMadeUpSchemas(t *testing.T) {
	t.Parallel()
	p := newPlayground(t)
	var n tally
	t.Run("seeds", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
			frontEnd := frontEnds[seed%len(frontEnds)]
			t.Run(fmt.Sprint(seed, "_", frontEnd), func(t *testing.T) {
				t.Parallel()
				s := makeUpSchema(dice{rand.New(rand.NewPCG(uint64(seed), 0))})
				database := fmt.Sprint("seed", seed)
				w := p.newWorld(t, database, s.ddl)
				w.readerPair = openPair(t, frontEnd, p.dsn("app", database), w.stream)
				for range rounds {
					w.playRound(s, &n)
				}
			})
		}
	})
	t.Logf("%d writes took effect; %d of %d queries were cached, and %d of %d reads",
		n.writes.Load(), n.cachedQueries.Load(), n.queries.Load(), n.cachedReads.Load(), n.reads.Load())
	if !t.Failed() && (n.cachedQueries.Load()*10 < n.queries.Load()*8 || n.cachedReads.Load()*10 < n.reads.Load()*4) {
		t.Error("too few were cached for the test to mean anything")
	}
}

func (w *world) playRound(s *madeUpSchema, n *tally) {
	for _, t := range s.tables {
		for range idCount {
			w.write(s.insert(t))
		}
	}
	var reads []read
	for range queriesPerRound {
		q := s.query()
		inTx := !s.oneIn(4)
		first := s.readOf(q, inTx)
		reads = append(reads, first, s.readOf(q, inTx))
		n.queries.Add(1)
		if w.warm(first) {
			n.cachedQueries.Add(1)
		} else {
			w.t.Logf("not cached: %s: %s%s", q.sql, w.last.Stream.NotCached, w.last.Detail)
		}
	}
	for written := 0; written < writesPerRound; {
		if !w.write(s.write()) {
			continue
		}
		written++
		n.writes.Add(1)
		for _, i := range s.Perm(len(reads))[:readsPerWrite] {
			n.reads.Add(1)
			if w.check(reads[i]) {
				n.cachedReads.Add(1)
			}
		}
	}
}

func (d dice) readOf(q madeUpQuery, inTx bool) read {
	r := read{sql: q.sql}
	for _, makeUp := range q.params {
		r.args = append(r.args, makeUp())
	}
	if inTx {
		r.tenant = d.value("org")
	}
	return r
}

var notesDDL = []string{
	"CREATE TABLE notes (id int PRIMARY KEY, org int NOT NULL, author int, body text, seen int)",
	"CREATE TABLE authors (id int PRIMARY KEY, name text, logins int)",
	"ALTER TABLE notes REPLICA IDENTITY FULL; ALTER TABLE authors REPLICA IDENTITY FULL",
	"ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON notes USING (org = current_setting('app.tenant')::int)",
	"INSERT INTO authors VALUES (1, 'ann', 0), (2, 'bob', 0); INSERT INTO notes VALUES (1, 1, 1, 'a', 0), (2, 2, 1, 'b', 0)",
	"GRANT SELECT ON notes, authors TO app; CREATE PUBLICATION sqlcollapse FOR TABLE notes, authors",
}

// checkWhichWritesEvict can be repeated on the same tables.
func (w *world) checkWhichWritesEvict() {
	w.t.Helper()
	r := read{
		sql:    "SELECT /* sqlcollapse strict */ body, name FROM notes n JOIN authors a ON a.id = author WHERE author = $1 AND n.id = ANY ($2)",
		args:   []any{"01", pq.Array([]int64{1, 2, 3})},
		tenant: "1",
	}
	for _, c := range []struct {
		write  string
		evicts bool
	}{
		{"UPDATE authors SET logins = logins + 1", false},
		{"UPDATE notes SET seen = seen + 1", false},
		{"UPDATE authors SET name = name || 'x' WHERE id = 2", false},
		{"UPDATE notes SET body = body || 'x' WHERE org = 2", false},
		{"INSERT INTO notes VALUES (3, 1, 2), (4, 1, 1)", false},
		{"UPDATE notes SET author = 1 WHERE id = 3", true},
		{"UPDATE notes SET org = 2 WHERE id = 3", true},
		{"DELETE FROM notes WHERE id > 2", false},
		{"UPDATE authors SET name = name || 'x' WHERE id = 1", true},
	} {
		if !w.warm(r) {
			w.fail("not cached: %+v", w.last.Stream)
		}
		w.mustWrite(c.write)
		if w.check(r) == c.evicts {
			w.t.Errorf("%s: evicted is %t; %+v", c.write, !c.evicts, w.last.Stream)
		}
	}
}

// The handle's role is an ordinary one. Behind PgBouncer, all of its transactions take turns on one connection.
func TestOnlyRelatedWritesEvict(t *testing.T) {
	t.Parallel()
	p := newPlayground(t)
	w := p.newWorld(t, "notes", notesDDL)
	for _, route := range []string{"direct", "pgbouncer"} {
		t.Run(route, func(t *testing.T) {
			dsn := p.dsn("app", "notes")
			if route == "pgbouncer" {
				dsn = testserver.PgBouncer(t, dsn, "default_pool_size = 1")
			}
			for _, frontEnd := range frontEnds {
				t.Run(frontEnd, func(t *testing.T) {
					w.t = t
					w.readerPair = openPair(t, frontEnd, dsn+poolerOption(route, frontEnd), w.stream)
					w.checkWhichWritesEvict()
					left, err := w.bare(t.Context(), read{sql: "SELECT name FROM pg_prepared_statements WHERE from_sql"})
					if err != nil || len(left) > 0 {
						t.Errorf("prepared statements are left: %q, %v", left, err)
					}
				})
			}
		})
	}
}

func poolerOption(route, frontEnd string) string {
	switch {
	case route == "direct":
		return ""
	case frontEnd == "postgres":
		return "&binary_parameters=yes"
	}
	return "&default_query_exec_mode=exec"
}
