package walcollapse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// stall sends a write whose commit waits for a standby, and returns a function that ends that wait.
func stall(admin client, sql string) (release func()) {
	admin.t.Helper()
	writer := dial(admin.t, admin.Config().ConnString())
	writer.run("SET synchronous_commit = on")
	pid := writer.PgConn().PID()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = writer.Exec(admin.t.Context(), sql) // The test looks at the rows.
	}()
	admin.t.Cleanup(func() { <-done })
	eventually(admin.t, "the commit waits for a standby", func() bool { return waitsForStandby(admin, pid) })
	return func() {
		if !waitsForStandby(admin, pid) {
			admin.t.Error("a commit was confirmed that no replica has")
		}
		admin.run(fmt.Sprint("SELECT pg_cancel_backend(", pid, ")"))
		<-done
	}
}

func waitsForStandby(admin client, pid uint32) bool {
	return get[bool](admin, "SELECT wait_event IS NOT DISTINCT FROM 'SyncRep' FROM pg_stat_activity WHERE pid = $1", pid)
}

func (c client) slotWaitsFor(open client) {
	c.t.Helper()
	eventually(c.t, "a new slot waits for the transaction", func() bool {
		return get[bool](c, `SELECT EXISTS (SELECT FROM pg_stat_activity
			WHERE backend_type = 'walsender' AND $1 = ANY (pg_blocking_pids(pid)))`, open.PgConn().PID())
	})
}

func (c client) lastXID() int64 {
	return get[int64](c, "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8")
}

// A step runs on a server that no other test uses meanwhile, with a stream that has not been started.
type step struct {
	name string
	run  func(r *rig, dsn string)
}

// inTurn runs steps on one server, since starting one takes longer than most of them do.
func inTurn(t *testing.T, settings []string, steps ...step) {
	t.Parallel()
	dsn := testserver.OwnPostgres(t, testserver.Logical(append(settings, "autovacuum=off")...)...).DSN
	admin := dial(t, dsn+"&synchronous_commit=local")
	admin.run("CREATE TABLE t (n int)", publishAll)
	for _, s := range steps {
		t.Run(s.name, func(t *testing.T) { s.run(&rig{client: dial(t, dsn+"&synchronous_commit=local")}, dsn) })
	}
}

func TestCommitsThatWaitForAStandby(t *testing.T) {
	inTurn(t, nil,
		step{"are held until visible, and hold up nothing else", heldUntilVisible},
		step{"from before the slot delay the start", invisibleBeforeTheSlot},
		step{"are never confirmed by the stream", neverAStandby},
	)
}

func heldUntilVisible(r *rig, dsn string) {
	r.set("synchronous_standby_names", "absent")
	r.start(dsn, Config{})
	r.ready().watch("t")
	release := stall(r.client, "INSERT INTO t VALUES (1)")
	eventually(r.t, "the commit is streamed", func() bool { return r.source.Status().Rows == 1 })
	r.wantRow("INSERT INTO t VALUES (2)", "", "2")
	r.wantRow("SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (3)", "", "3")
	release()
	eventually(r.t, "the commit is passed on unasked", func() bool { return len(r.now().rows) == 1 })
}

func invisibleBeforeTheSlot(r *rig, dsn string) {
	r.set("synchronous_standby_names", "absent")
	// A slot waits for the transactions that are open when it is made, and for those that are open by then, but not for
	// one that begins later still.
	first, second := dial(r.t, dsn), dial(r.t, dsn)
	first.run("BEGIN; SELECT pg_current_xact_id()")
	r.start(dsn, Config{})
	r.slotWaitsFor(first)
	second.run("BEGIN; SELECT pg_current_xact_id()")
	first.run("ROLLBACK")
	r.slotWaitsFor(second)
	release := stall(r.client, "INSERT INTO t VALUES (4)")
	second.run("ROLLBACK")

	sent := r.source.Status().Statements
	eventually(r.t, "the stream has gone on", func() bool { return r.source.Status().Statements > sent+8 })
	if r.now().periods > 0 {
		r.t.Error("a Period began while a commit was neither visible nor streamed")
	}
	release()
	r.ready()
}

func neverAStandby(r *rig, dsn string) {
	r.set("synchronous_standby_names", "absent")
	r.start(dsn, quick)
	r.ready()
	release := stall(r.client, "INSERT INTO t VALUES (5)")
	end := get[string](r.client, "SELECT pg_current_wal_flush_lsn()::text")
	r.run("INSERT INTO t VALUES (6)")
	eventually(r.t, "the stream has acknowledged the commit, and taken that back", func() bool {
		return get[bool](r.client, `SELECT count(*) > 0 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
			WHERE confirmed_flush_lsn >= $1::text::pg_lsn AND flush_lsn IS NULL`, end)
	})
	r.set("synchronous_standby_names", "*")
	eventually(r.t, "the stream has stopped", func() bool { return r.now().period == nil && r.slots() == 0 })
	for _, names := range []string{"*", `ANY 1 (a, "WalCollapse")`} {
		r.set("synchronous_standby_names", names)
		if err := r.askReady(); err == nil || !strings.Contains(err.Error(), "synchronous_standby_names") {
			r.t.Errorf("under %s Ready returned %v", names, err)
		}
	}
	release()
	r.set("synchronous_standby_names", "absent")
	r.ready()
}

func TestWALThatNobodyFlushes(t *testing.T) {
	inTurn(t, []string{"wal_writer_delay=10s"},
		step{"hides no commit", asynchronousCommits},
		step{"costs few messages", messagesAreCapped},
		step{"costs an idle database no write", idleDatabase},
	)
}

func asynchronousCommits(r *rig, dsn string) {
	r.start(dsn, Config{MaxLag: 10 * patience})
	r.ready().run("SET synchronous_commit = off")
	for i := range messageBurst {
		r.run(fmt.Sprint("INSERT INTO t VALUES (", i, ")"))
		if !r.source.CatchUp(r.t.Context(), time.Now()) || len(r.take().rows) != 1 {
			r.t.Fatalf("commit %d was missed", i)
		}
	}
	// In a new file the position to reach lies past a header, where no record ends.
	r.run("BEGIN; SELECT pg_current_xact_id(); ROLLBACK", "SELECT pg_switch_wal()")
	if !r.source.CatchUp(r.t.Context(), time.Now()) {
		r.t.Error("the stream did not catch up with a new file")
	}
}

func messagesAreCapped(r *rig, dsn string) {
	r.start(dsn, Config{MaxLag: 10 * patience})
	r.ready().run("SET synchronous_commit = off")
	const writes = 10 * messageBurst
	start, before := time.Now(), r.lastXID()
	for range writes {
		r.run("INSERT INTO t VALUES (1)")
		r.source.CatchUp(r.t.Context(), time.Now())
	}
	messages := r.lastXID() - before - writes
	if limit := 1 + messageBurst + int64(time.Since(start)/messageInterval); messages > limit {
		r.t.Errorf("%d messages, want at most %d", messages, limit)
	}
}

func idleDatabase(r *rig, dsn string) {
	r.start(dsn, quick)
	r.ready()
	other := &rig{client: r.client}
	other.start(dsn, quick)
	other.ready().changes()
	r.changes()
	dial(r.t, dsn).run("BEGIN; INSERT INTO t VALUES (1)")

	before := r.lastXID()
	for range 3 {
		r.changes()
		other.checkedPeriod()
	}
	if written := r.lastXID() - before; written > 0 {
		r.t.Errorf("the streams wrote %d times", written)
	}
}

func TestReadyWaitsForOpenTransactions(t *testing.T) {
	t.Parallel()
	dsn := testserver.OwnPostgres(t, testserver.Logical()...).DSN
	r := &rig{client: dial(t, dsn)}
	r.run(publishAll)
	open := dial(t, dsn)
	open.run("BEGIN; SELECT pg_current_xact_id()")

	process := startProcess(t, dsn)
	r.slotWaitsFor(open)
	process.kill()
	eventually(t, "the slot of a process that was killed while it waited is gone", func() bool { return r.slots() == 0 })

	r.start(dsn, Config{})
	eventually(t, "the stream says what it waits for", func() bool { return strings.Contains(r.source.Status().Remedy, "pg_stat_activity") })
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := r.stream.Ready(ctx); !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, errOpenTransactions) {
		t.Errorf("Ready returned %v", err)
	}
	open.run("COMMIT")
	r.ready()
}
