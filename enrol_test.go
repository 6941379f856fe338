package sqlcollapse_test

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

func TestOneFleetNeverServesTwoDatabases(t *testing.T) {
	for way, open := range waysToOpen {
		for _, second := range []string{"a", "b"} {
			inBubble(t, way+"/then "+second, func(t *testing.T) {
				var log logLines
				cfg := sqlcollapse.Config{Fleet: new(fakefleet.Server).Member(), Logger: slog.New(slog.NewTextHandler(&log, nil))}
				fake := dsnFake(t, fakedb.Full)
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
