package history

import (
	"fmt"
	"time"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

func (w *world) killSenders() {
	w.db.Exec("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_type = 'logical'")
}

func (w *world) silenceStreams() {
	w.streams.Silence()
	time.Sleep(2 * maxLag)
	w.streams.Resume()
	w.streams.Cut()
}

// stallCommits makes the instances' commits wait for the standby, long after they were streamed.
func (w *world) stallCommits() {
	w.standby.Stop()
	time.Sleep(maxLag)
	w.standby.Start()
}

func (w *world) migrate() {
	w.rewrite(0)
	w.rewrite(1)
	// Results that outlived the rewrite would be read now, if they were not dropped by what comes next.
	time.Sleep(maxLag)
	w.awaitHits("a rewrite")
	for _, statement := range []string{
		"ALTER TABLE notices ADD extra text DEFAULT 'x', REPLICA IDENTITY FULL",
		"ALTER POLICY own ON items USING (tenant::text = current_setting('app.tenant'))",
		"ALTER TABLE notices DROP extra, REPLICA IDENTITY DEFAULT",
		"ALTER POLICY own ON items USING (tenant = current_setting('app.tenant')::int)",
	} {
		w.db.Exec(statement)
	}
}

// rewrite changes every row of a tenant's table in a way that is not streamed. Each stays in its list.
func (w *world) rewrite(tenant int) {
	o := op{Write: true, Migration: true, Start: time.Now()}
	tx, err := w.db.Admin.Begin()
	rig.Must(w.t, err)
	_, err = tx.Exec(fmt.Sprintf("ALTER TABLE %s ALTER version TYPE bigint USING version + %d", tableOf(tenant), 2*lists))
	rig.Must(w.t, err)
	o.Versions, err = collect(tx.Query("SELECT id, version FROM " + tableOf(tenant)))
	rig.Must(w.t, err)
	rig.Must(w.t, tx.Commit())
	o.End = time.Now()
	w.record(o)
}

// awaitStandby returns once the standby has all that was committed, so that no fault can lose it.
func (w *world) awaitStandby() {
	// A commit of the other program's that waits for nothing may be on its way.
	w.writing.Lock()
	defer w.writing.Unlock()
	w.db.Exec("SELECT pg_logical_emit_message(true, 'history', '')")
}

func (w *world) restart() {
	w.awaitStandby()
	w.primary.Stop()
	w.primary.Start()
}

// failOver moves the handles first, while the streams still follow the old primary, which keeps running.
func (w *world) failOver() {
	w.awaitStandby()
	w.handles.Silence()
	time.Sleep(maxLag) // A handle that uses no connection may take this long to notice.
	w.standby.Promote()
	w.handles.Redirect(w.standby.Addr)
	w.handles.Resume()
	w.handles.Cut()

	reads := w.countReads()
	rig.Await(w.t, "reads from the new primary", true, func() bool { return w.countReads() > reads+300 })
	time.Sleep(maxLag)
	w.streams.Redirect(w.standby.Addr)
	w.primary.Stop()
}
