package walcollapse

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// A desk is a ledger that the test feeds in place of a server.
type desk struct {
	t *testing.T
	*ledger
	told *recorder
}

const watchedTable, otherTable = 1, 2

// atDesk runs f with a ledger that has caught up once, at position 100, when all before transaction 10 had ended.
func atDesk(t *testing.T, f func(d desk)) {
	synctest.Test(t, func(t *testing.T) {
		d := desk{t: t, ledger: newLedger(new(listeners), time.Second), told: new(recorder)}
		d.listeners.add(d.told)
		d.listeners.begin(new(changes.Period))
		d.watch([]uint32{watchedTable})
		d.advance(100)
		d.probe("10:10:", 100)
		f(d)
	})
}

// probe returns when it was sent.
func (d desk) probe(snapshotText string, inserted pglogrepl.LSN) time.Time {
	s, err := parseSnapshot(snapshotText)
	if err != nil {
		d.t.Fatal(err)
	}
	time.Sleep(time.Millisecond)
	sent := time.Now()
	d.probed(probe{sent: sent, snapshot: s, inserted: inserted, flushed: 100})
	time.Sleep(time.Millisecond)
	return sent
}

func (d desk) stream(xid uint32, end pglogrepl.LSN, table uint32, rows int) {
	tx := &transaction{xid: xid, end: end}
	for range rows {
		tx.add(changes.Row{Table: &changes.Table{ID: table}, New: make([]changes.Value, 1)})
	}
	d.commit(tx)
}

func (d desk) want(rows int, caughtUp time.Time) {
	d.t.Helper()
	if got := d.told.now(); len(got.rows) != rows || !got.rowsTime.Equal(caughtUp) {
		d.t.Fatalf("got %d rows up to %v, want %d up to %v", len(got.rows), got.rowsTime, rows, caughtUp)
	}
}

func TestTransactionIDsWrap(t *testing.T) {
	const epoch = 7 << 32
	s, err := parseSnapshot(fmt.Sprintf("%d:%d:%[1]d,%[3]d", uint64(epoch-2), uint64(epoch+9), uint64(epoch+5)))
	if err != nil {
		t.Fatal(err)
	}
	for xid, want := range map[uint32]bool{1<<32 - 3: true, 1<<32 - 2: false, 1<<32 - 1: true, 4: true, 5: false, 8: true, 9: false, 1 << 30: false} {
		if s.shows(xid) != want {
			t.Errorf("shows(%d) is %v", xid, !want)
		}
	}
}

func TestProbeIsAnsweredOnceItsCommitsHaveArrived(t *testing.T) {
	atDesk(t, func(d desk) {
		before := d.told.now().rowsTime
		sent := d.probe("10:13:10", 900) // It shows 11 and 12, and WAL that is not flushed.
		d.stream(10, 200, watchedTable, 1)
		d.stream(11, 300, watchedTable, 1)
		d.want(1, before)
		d.stream(12, 400, watchedTable, 1)
		d.want(2, sent)
	})
}

func TestProbeWaitsForItsPositionIfATransactionIsNotStreamed(t *testing.T) {
	atDesk(t, func(d desk) {
		before := d.told.now().rowsTime
		d.stream(10, 200, watchedTable, 1)
		sent := d.probe("12:12:", 900)
		d.advance(899)
		d.want(1, before)
		d.advance(900)
		d.want(1, sent)
	})
}

func TestRowsThatWaitToBeVisibleAreBounded(t *testing.T) {
	atDesk(t, func(d desk) {
		const commits, rows = 20, 10000
		for i := range uint32(commits) {
			d.stream(10+i, 200, otherTable, rows)
		}
		sent := d.probe("30:30:", 200)
		got := d.told.now()
		if len(got.rows)*sizeOf(got.rows[0]) > maxHeldSize || !slices.Contains(got.tables, otherTable) {
			t.Errorf("got %d rows and the tables %v", len(got.rows), got.tables)
		}
		d.stream(30, 300, otherTable, rows)
		d.want(len(got.rows), sent)
		sent = d.probe("31:31:", 300)
		d.want(len(got.rows)+rows, sent)
	})
}

func TestOnlyWritesToWatchedTablesAreWorthAProbe(t *testing.T) {
	atDesk(t, func(d desk) {
		d.stream(10, 200, otherTable, 1)
		if at := d.needs(time.Second).probeAt; !at.IsZero() {
			t.Error("a probe is due for a table that no plan reads")
		}
		first := time.Now()
		d.stream(11, 300, watchedTable, 1)
		time.Sleep(time.Millisecond)
		d.stream(12, 400, watchedTable, 1)
		if after := d.needs(time.Second).probeAt.Sub(first); after != gathering {
			t.Errorf("the probe is due %v after the first commit", after)
		}
		d.probe("13:13:", 400)
		if at := d.needs(time.Second).probeAt; !at.IsZero() {
			t.Error("a probe is due with nothing held")
		}
	})
}

func TestCatchUpNeedsAProbeFromAfterItsTime(t *testing.T) {
	atDesk(t, func(d desk) {
		answer := make(chan bool, 1)
		asked := time.Now()
		go func() { answer <- d.catchUp(d.t.Context(), asked) }()
		synctest.Wait()
		d.probed(probe{sent: asked, snapshot: d.latest.snapshot})
		synctest.Wait()
		if len(answer) > 0 || d.needs(time.Second).probeAt.IsZero() {
			t.Fatal("a probe with the caller's own time was enough")
		}
		d.probe("10:10:", 100)
		if !<-answer {
			t.Error("a later probe was not enough")
		}
	})
}

func TestNobodyWaitsForAStreamThatIsBehind(t *testing.T) {
	atDesk(t, func(d desk) {
		ended, cancel := context.WithCancel(d.t.Context())
		cancel()
		if d.catchUp(ended, time.Now()) || d.needs(time.Second).probeAt.IsZero() {
			t.Fatal("a call that gave up has left no probe due")
		}
		d.probe("11:11:", 900)
		for _, want := range []time.Duration{d.patience, 0} {
			start := time.Now()
			if d.catchUp(d.t.Context(), start) || time.Since(start) != want {
				t.Errorf("waited %v, want a refusal after %v", time.Since(start), want)
			}
		}
	})
}
