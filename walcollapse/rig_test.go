package walcollapse

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }

// patience bounds each wait, and is reached only by a test that fails.
const patience = time.Minute

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// A client is another program's connection.
type client struct {
	t testing.TB
	*pgx.Conn
}

func dial(t testing.TB, dsn string) client {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(context.Background()) })
	return client{t, conn}
}

// run sends each statement by itself.
func (c client) run(statements ...string) {
	c.t.Helper()
	for _, sql := range statements {
		if _, err := c.Exec(c.t.Context(), sql); err != nil {
			c.t.Fatalf("%s: %v", sql, err)
		}
	}
}

func get[T any](c client, sql string, args ...any) (value T) {
	c.t.Helper()
	if err := c.QueryRow(c.t.Context(), sql, args...).Scan(&value); err != nil {
		c.t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func (c client) oid(relation string) uint32 {
	c.t.Helper()
	return get[uint32](c, "SELECT $1::text::regclass::oid", relation)
}

func (c client) slots() int {
	c.t.Helper()
	return get[int](c, "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()")
}

// set changes a setting of the server's, and waits until sessions have it.
func (c client) set(name, value string) {
	c.t.Helper()
	c.run("ALTER SYSTEM SET "+name+" = '"+value+"'", "SELECT pg_reload_conf()")
	eventually(c.t, name+" is set", func() bool { return get[string](c, "SHOW "+name) == value })
}

// A recorder is a Listener that keeps all that it is told.
type recorder struct {
	mu sync.Mutex
	record
}

type record struct {
	period               *changes.Period
	periods              int
	rows                 []changes.Row
	tables               []uint32
	rowsTime, schemaTime time.Time
}

func (r *recorder) Begin(p *changes.Period) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.period = p
	if p != nil {
		r.periods++
	}
}

func (r *recorder) Changed(b *changes.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = append(r.rows, b.Rows...)
	r.tables = append(r.tables, b.Tables...)
}

func (r *recorder) CaughtUp(rows, schema time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rowsTime, r.schemaTime = rows, schema
}

func (r *recorder) now() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record
}

// take returns the record, and forgets its changes.
func (r *recorder) take() record {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.record
	r.rows, r.tables = nil, nil
	return taken
}

// A logbook is where a Stream logs.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) warnings() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(strings.Split(l.text.String(), "\n"), func(line string) bool { return !strings.Contains(line, "level=WARN") })
}

// A rig is a Stream with one listener, and a connection to its database.
type rig struct {
	client
	*recorder
	stream *Stream
	source *source
	log    *logbook

	stopRecording func()
}

const publishAll = "CREATE PUBLICATION sqlcollapse FOR ALL TABLES"

// quick makes for short waits until the catalog is checked.
var quick = Config{MaxLag: 100 * time.Millisecond}

// newRig runs the statements, and starts a stream without waiting for it.
func newRig(t testing.TB, dsn string, cfg Config, statements ...string) *rig {
	t.Helper()
	r := &rig{client: dial(t, dsn)}
	r.run(statements...)
	r.start(dsn, cfg)
	return r
}

func (r *rig) start(dsn string, cfg Config) {
	r.t.Helper()
	r.recorder, r.log = new(recorder), new(logbook)
	cfg.Logger = slog.New(slog.NewTextHandler(r.log, nil))
	stream, err := New(dsn, cfg)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { stream.Close() })
	r.stream, r.source = stream, stream.source
	r.stopRecording = r.source.Listen(r.recorder)
}

// following is newRig on the shared server, with all tables published, once the stream follows.
func following(t testing.TB, statements ...string) *rig {
	t.Helper()
	return newRig(t, testserver.LogicalPostgres(t), Config{}, append(statements, publishAll)...).ready()
}

func (r *rig) askReady() error {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	return r.stream.Ready(ctx)
}

func (r *rig) ready() *rig {
	r.t.Helper()
	if err := r.askReady(); err != nil {
		r.t.Fatal(err)
	}
	return r
}

// changes returns all that has changed since the last call.
func (r *rig) changes() record {
	r.t.Helper()
	now := time.Now()
	eventually(r.t, "the stream has caught up", func() bool { return r.source.CatchUp(r.t.Context(), now) })
	return r.take()
}

// checkedPeriod returns the Period after a check of the catalog that began after the call.
func (r *rig) checkedPeriod() *changes.Period {
	r.t.Helper()
	now := time.Now()
	eventually(r.t, "the catalog has been checked", func() bool { return r.now().schemaTime.After(now) })
	return r.now().period
}

// objects returns the relations, with the schemas first and public.
func (c client) objects(relations ...string) changes.Objects {
	c.t.Helper()
	objects := changes.Objects{
		Schemas: get[[]uint32](c, "SELECT array_agg(oid) FROM pg_namespace WHERE nspname IN ('first', 'public')"),
	}
	for _, name := range relations {
		objects.Relations = append(objects.Relations, c.oid(name))
	}
	return objects
}

// watch returns the Period in which the relations are watched.
func (r *rig) watch(relations ...string) (p *changes.Period) {
	r.t.Helper()
	eventually(r.t, "the relations are watched", func() bool {
		p = r.checkedPeriod()
		return r.source.Watch(r.t.Context(), p, r.objects(relations...)) == nil
	})
	return p
}
