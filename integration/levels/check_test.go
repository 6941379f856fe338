package levels

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// A faultyStream can keep changed rows back until it is told to go on, or lose them.
type faultyStream struct {
	source
	changes.Listener

	held  sync.Mutex
	loses bool // guarded by held
}

func (f *faultyStream) Source() changes.Source { return f }

func (f *faultyStream) Listen(l changes.Listener) func() {
	f.Listener = l
	return f.source.Listen(f)
}

func (f *faultyStream) Changed(b *changes.Batch) {
	f.held.Lock()
	defer f.held.Unlock()
	if !f.loses {
		f.Listener.Changed(b)
	}
}

func TestCheckHitsBlamesTheStreamOnlyForALostChange(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]opener{"sql": onSQL("pgx", 4), "pgxcollapse": onPgx(func(*pgxpool.Config) {})} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &service{T: t, pg: rig.At(t, testserver.LogicalPostgres(t), schema)}
			real, err := walcollapse.New(s.pg.DSN, walcollapse.Config{}) // a doubt waits for MaxLag, so that is short here
			rig.Must(t, err)
			t.Cleanup(func() { rig.Must(t, real.Close()) })
			stream := &faultyStream{source: real.Source()}
			open(s, s.pg.DSN, sc.Config{Changes: stream, CheckHits: 1, Logger: slog.New(slog.DiscardHandler)})
			s.Subscribe(func(_ context.Context, e sc.Event) { s.last = e })

			edits := 0
			readsOldRow := func(loses bool) bool {
				note := s.warm(s.note(1, sc.Relaxed()))
				rig.Must(t, s.WaitForChecks(t.Context()))
				stream.held.Lock()
				stream.loses = loses
				edits++
				s.pg.Exec(fmt.Sprintf("UPDATE notes SET body = '%d' WHERE id = 1", edits))
				body := note()
				stream.held.Unlock()
				rig.Must(t, s.WaitForChecks(t.Context()))
				return body != fmt.Sprint(edits)
			}
			rig.Await(t, "a hit while the change is on its way", true, func() bool { return readsOldRow(false) })
			if missed := s.MissedEvictions(); len(missed) > 0 {
				t.Errorf("a change that came late: %v", missed)
			}
			rig.Await(t, "a finding", true, func() bool { return readsOldRow(true) && len(s.MissedEvictions()) > 0 })
			if missed := s.MissedEvictions()[0]; !strings.Contains(missed.Cause, "change stream") {
				t.Errorf("a lost change: %v", missed)
			}
		})
	}
}
