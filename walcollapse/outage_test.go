package walcollapse

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// followsAgain waits for a Period after p, and checks that rows arrive in it.
func (r *rig) followsAgain(p *changes.Period) {
	r.t.Helper()
	eventually(r.t, "a new Period", func() bool {
		now := r.now().period
		return now != nil && now != p && r.askReady() == nil
	})
	r.changes()
	r.wantRow("INSERT INTO t VALUES (1)", "", "1")
	if err := r.source.Watch(r.t.Context(), p, changes.Objects{}); err == nil {
		r.t.Error("a Period that is over can still watch")
	}
}

func TestLosingAnyConnectionEndsThePeriod(t *testing.T) {
	t.Parallel()
	r := newRig(t, testserver.LogicalPostgres(t), quick, "CREATE TABLE t (n int)", publishAll).ready()
	for i := range 3 {
		p := r.checkedPeriod()
		n := r.source.session.Load()
		get[bool](r.client, "SELECT pg_terminate_backend($1)", []*conn{n.replication, n.probes, n.catalog}[i].PID())
		eventually(t, "the stream restarts", func() bool { return r.source.Status().Restarts > int64(i) })
		r.followsAgain(p)
	}
	if got := r.log.warnings(); len(got) != 3 {
		t.Errorf("want a warning for each of 3 outages, got %q", got)
	}
}

func TestSilentLinkIsNoticed(t *testing.T) {
	t.Parallel()
	dsn := testserver.LogicalPostgres(t)
	proxy := testserver.NewProxy(t, dsn)
	r := &rig{client: dial(t, dsn)}
	r.run("CREATE TABLE t (n int)", publishAll)
	r.start(proxy.DSN, quick)
	p := r.ready().now().period

	proxy.Silence()
	silenced := time.Now()
	if r.source.CatchUp(t.Context(), silenced) {
		t.Error("the stream caught up over a silent link")
	}
	proxy.Resume()
	eventually(t, "the stream restarts", func() bool {
		if now := r.now(); now.period == p && (now.rowsTime.After(silenced) || now.schemaTime.After(silenced)) {
			t.Fatal("the stream vouches for a time after the link went silent")
		}
		return r.source.Status().Restarts > 0
	})
	r.followsAgain(p)
}

func TestFailover(t *testing.T) {
	t.Parallel()
	primary := testserver.OwnPostgres(t, testserver.Logical()...)
	dial(t, primary.DSN).run("CREATE TABLE t (n int)", publishAll)
	standby := primary.Standby(testserver.Logical()...)
	name := testserver.NewProxy(t, primary.DSN)
	r := &rig{client: dial(t, standby.DSN)}
	r.start(name.DSN, Config{})
	before := r.ready().now().period
	if before.Server != get[string](dial(t, primary.DSN), changes.ServerQuestion) {
		t.Error("the Period does not name the primary")
	}

	name.Redirect(standby.Addr)
	primary.Stop()
	eventually(t, "the stream refuses the standby", func() bool { return errors.Is(r.askReady(), errStandby) })
	standby.Promote()
	r.followsAgain(before)
	if now := r.now().period.Server; now == before.Server || now != get[string](r.client, changes.ServerQuestion) {
		t.Errorf("the Period names %s after %s", now, before.Server)
	}
}

func TestIdleStreamLetsWALGo(t *testing.T) {
	t.Parallel()
	r := following(t)
	end := get[string](r.client, "SELECT pg_logical_emit_message(true, 'other', 'x')::text")
	r.run("SELECT pg_logical_emit_message(false, 'other', 'y')")
	eventually(t, "the slot has moved", func() bool {
		return get[bool](r.client,
			"SELECT confirmed_flush_lsn >= $1::text::pg_lsn FROM pg_replication_slots WHERE database = current_database()", end)
	})
}

func TestCloseLeavesNothing(t *testing.T) {
	t.Parallel()
	r := following(t)
	left := new(recorder)
	r.source.Listen(left)()
	if err := errors.Join(r.stream.Close(), r.stream.Close()); err != nil {
		t.Fatal(err)
	}
	if r.now().period != nil || left.now().period == nil {
		t.Error("want the end to be told to the listener that stayed, and only to that")
	}
	if r.source.CatchUp(t.Context(), time.Time{}) || r.source.Status().Following || !errors.Is(r.askReady(), errClosed) {
		t.Error("a closed stream seems to follow")
	}
	eventually(t, "the connections and the slot are gone", func() bool {
		names := get[[]string](r.client, "SELECT array_agg(application_name) FROM pg_stat_activity WHERE datname = current_database()")
		return !slices.Contains(names, applicationName) && r.slots() == 0
	})
	if got := r.log.warnings(); len(got) > 0 {
		t.Errorf("warnings: %q", got)
	}
}

func TestKilledProcessLeavesNoSlot(t *testing.T) {
	t.Parallel()
	dsn := testserver.LogicalPostgres(t)
	admin := dial(t, dsn)
	admin.run(publishAll)
	process := startProcess(t, dsn)
	eventually(t, "the process follows", func() bool {
		return get[bool](admin, `SELECT count(*) > 0 FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
			WHERE database = current_database() AND state = 'streaming'`)
	})
	process.kill()
	eventually(t, "its slot is gone", func() bool { return admin.slots() == 0 })
}

const processDSN = "WALCOLLAPSE_TEST_DSN"

// TestProcess is the program that startProcess runs.
func TestProcess(t *testing.T) {
	if dsn := os.Getenv(processDSN); dsn != "" {
		(&rig{client: client{t: t}}).start(dsn, Config{})
		time.Sleep(2 * patience)
	}
}

type process struct{ *exec.Cmd }

func startProcess(t *testing.T, dsn string) process {
	p := process{exec.Command(os.Args[0], "-test.run=^TestProcess$")}
	p.Env = append(os.Environ(), processDSN+"="+dsn)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.kill)
	return p
}

func (p process) kill() {
	_ = p.Process.Kill() // It may be dead already.
	_ = p.Wait()
}
