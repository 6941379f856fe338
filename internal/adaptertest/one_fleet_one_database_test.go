package adaptertest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

func TestOneFleetNeverServesTwoDatabases(t *testing.T) {
	for way, open := range WaysToOpen {
		for _, second := range []string{"a", "b"} {
			inBubble(t, way+"/then "+second, func(t *testing.T) {
				var log logLines
				cfg := sqlcollapse.Config{Fleet: new(fakefleet.Server).Member(), Logger: slog.New(slog.NewTextHandler(&log, nil))}
				fake := DSNFake(t, fakedb.Full)
				for _, dsn := range []string{"a", second} {
					db, err := open(fake.Driver(), dsn, cfg)
					noError(t, err)
					var got string
					noError(t, db.QueryRowContext(keeping, fastRead).Scan(&got))
					wantEqual(t, "database", got, dsn)
					noError(t, db.Close())
				}
				wantEqual(t, "shared", fake.Counts().Queries == 1, second == "a")
				wantEqual(t, "warned", strings.Contains(strings.Join(log.all(), ""), "two databases"), second == "b")
			})
		}
	}
}

// A wrappedFleet and a passwordConnector are compared by value, not by address.
type wrappedFleet struct{ sqlcollapse.Fleet }

type passwordConnector struct {
	driver.Connector
	password *[64]byte
}

func TestClosedDatabasesAndTheirFleetsAreFreed(t *testing.T) {
	for name, wrap := range map[string]func(sqlcollapse.Fleet) sqlcollapse.Fleet{
		"a pointer": func(f sqlcollapse.Fleet) sqlcollapse.Fleet { return f },
		"a struct":  func(f sqlcollapse.Fleet) sqlcollapse.Fleet { return wrappedFleet{f} },
	} {
		t.Run(name, func(t *testing.T) {
			var log logLines
			use := func(fleet sqlcollapse.Fleet) weak.Pointer[[64]byte] {
				inner := passwordConnector{new(fakedb.DB).Connector(), new([64]byte)}
				c, err := sqlcollapse.NewConnector(inner, sqlcollapse.Config{Fleet: fleet, Logger: slog.New(slog.NewTextHandler(&log, nil))})
				noError(t, err)
				noError(t, c.Close())
				return weak.Make(inner.password)
			}
			server := new(fakefleet.Server)
			fleet, weakServer := wrap(server.Member()), weak.Make(server)
			awaitCollected(t, "the password", use(fleet))

			// The fleet may still hold the first database's results.
			use(fleet)
			wantEqual(t, "warned", strings.Contains(strings.Join(log.all(), ""), "two databases"), true)
			awaitCollected(t, "the fleet", weakServer)
		})
	}
}

func awaitCollected[T any](t *testing.T, what string, p weak.Pointer[T]) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); p.Value() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatalf("%s is still in memory", what)
		}
	}
}

// member opens one process of a fleet.
func (s setup) member(t *testing.T, server *fakefleet.Server) *rig {
	return s.open(t, sqlcollapse.Config{Fleet: server.Member(), Dialect: sqlcollapse.DialectPostgres})
}

func TestProcessWithAFullPoolGivesUpTheLease(t *testing.T) {
	inBubble(t, "one connection", func(t *testing.T) {
		server, s := new(fakefleet.Server), setup{pool: sqlcollapse.Pool{MaxOpen: 1}}
		full, healthy := s.member(t, server), s.member(t, server)
		blocker, queued := full.askMany(unmarked, 1, slowRead), full.askMany(allowed, 1, fastRead)

		ctx, cancel := context.WithTimeout(allowed, 200*time.Millisecond)
		defer cancel()
		healthy.good(healthy.ask(ctx, fastRead))
		full.finish(blocker, queued)
	})
}

func TestFleetSharesByValues(t *testing.T) {
	pointerKey := new(int)
	for name, c := range map[string]struct {
		key        any
		executions int
	}{"a key that every process can name": {valueKey{}, 2}, "a pointer as the key": {pointerKey, 6}} {
		for place, hook := range hookPlaces {
			inBubble(t, name+"/"+place, func(t *testing.T) {
				server, executions := new(fakefleet.Server), 0
				read := func(ctx context.Context) string { return ctx.Value(c.key).(string) }
				for range 3 {
					r := setup{}.member(t, server)
					hook(r, read)
					for _, tenant := range []string{"a", "b", "a"} {
						wantEqual(t, "session", r.good(r.ask(context.WithValue(keeping, c.key, tenant), fastRead)).session, tenant)
					}
					executions += r.fake.Counts().Queries
				}
				// A key that is read with the query is learnt only by executing one.
				if !strings.Contains(place, "query") {
					wantEqual(t, "executions", executions, c.executions)
				}
			})
		}
	}
}

func TestChangedSessionStaysOutOfTheFleet(t *testing.T) {
	inBubble(t, "USE", func(t *testing.T) {
		server := new(fakefleet.Server)
		changed, other := setup{}.member(t, server), setup{}.member(t, server)
		exec := func(db *sql.DB, query string) { noError(t, errOf(db.Exec(query))) }
		other.good(other.ask(keeping, fastRead, 1))
		exec(changed.DB, "SET search_path = b")
		changed.good(changed.ask(keeping, fastRead, 1))
		changed.good(changed.ask(keeping, fastRead, 2))
		other.good(other.ask(keeping, fastRead, 2))
		wantEqual(t, "executions", [2]int{changed.fake.Counts().Queries, other.fake.Counts().Queries}, [2]int{2, 2})
	})
}
