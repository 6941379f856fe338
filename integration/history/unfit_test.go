package history

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

func TestUnfitServerLeavesCallsUncached(t *testing.T) {
	t.Parallel()
	server := testserver.OwnPostgres(t)
	db := rig.At(t, server.DSN, schema)
	wantUncached(t, db, "wal_level = logical")

	db.Exec("ALTER SYSTEM SET wal_level = logical")
	server.Stop()
	server.Start()
	db.Exec("ALTER ROLE stream NOREPLICATION")
	wantUncached(t, db, "ALTER ROLE stream REPLICATION")

	db.Exec("ALTER ROLE stream REPLICATION; DROP PUBLICATION sqlcollapse")
	wantUncached(t, db, "CREATE PUBLICATION")

	db.Exec("CREATE PUBLICATION sqlcollapse FOR TABLE items, notices")
	db.Exec("SELECT pg_create_physical_replication_slot('s' || n) FROM generate_series(1, 10) n")
	wantUncached(t, db, "SET max_replication_slots")
}

func wantUncached(t *testing.T, db *rig.Postgres, remedy string) {
	t.Helper()
	var log bytes.Buffer
	logger := slog.New(slog.NewTextHandler(&log, nil))
	stream, err := walcollapse.New(asRole(db.DSN, "stream"), walcollapse.Config{Logger: logger})
	rig.Must(t, err)
	defer stream.Close()
	if err := stream.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), remedy) {
		t.Fatalf("Ready returned %v, want %s", err, remedy)
	}

	var ops []op
	for _, frontEnd := range frontEnds {
		h, err := open(frontEnd, asRole(db.DSN, "app"), sqlcollapse.Config{Changes: stream, Logger: logger})
		rig.Must(t, err)
		for range 30 {
			o := perform(h, randomOp(frontEnd))
			if o.Err != "" {
				t.Fatalf("without %s: %+v", remedy, o)
			}
			ops = append(ops, o)
		}
		if stats := h.Stats(); stats.Cached > 0 || stats.Stream.Following || !strings.Contains(stats.Stream.Remedy, remedy) {
			t.Errorf("without %s, %s has %+v", remedy, frontEnd, stats)
		}
		h.close()
	}
	if found := violations(ops); len(found) > 0 {
		t.Error(found)
	}
	stream.Close()
	if strings.Count(log.String(), "level=WARN") != 1 || !strings.Contains(log.String(), remedy) {
		t.Errorf("want one warning with %s, got:\n%s", remedy, &log)
	}
}
