package engine_test

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// A stack that has to grow from 4 to 8 KiB doubles the cost of a stampede.
func TestWaitingCallerFitsInASmallStack(t *testing.T) {
	if raceDetector || testing.CoverMode() != "" || runtime.GOARCH != "amd64" {
		t.Skip("frames have other sizes in this build")
	}
	if cpu, _ := os.ReadFile("/proc/cpuinfo"); !bytes.Contains(cpu, []byte(" sha_ni")) {
		t.Skip("SHA-256 needs 550 bytes more of stack on a processor that has no instructions for it")
	}
	const callers = 2000
	gate := fakedb.NewGate()
	fake := &fakedb.DB{Handle: func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
		if call.Args[0].Value != int64(7) {
			return fakedb.Row(int64(1)), nil
		}
		return fakedb.Row(int64(1)), gate.Wait(ctx)
	}}
	db, c := open(t, fake, pooled(4))
	defer db.Close()
	ctx, cancel := context.WithCancel(allow()) // a context that can end makes the wait a select, whose frame is larger
	defer cancel()

	for range 3 { // the first calls read the text
		readOne(t, ctx, db, 1)
	}
	var started, done sync.WaitGroup
	start := make(chan struct{})
	for range callers {
		started.Add(1)
		done.Go(func() {
			started.Done()
			<-start
			readOne(t, ctx, db, 7)
		})
	}
	started.Wait()
	runtime.GC() // or the collector could shrink the stacks later, and hide that they grew
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	close(start)
	for c.Stats().Waiters < callers {
		runtime.Gosched()
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	gate.Open()
	done.Wait()
	if each := memory.StackInuse / callers; each > 6<<10 {
		t.Errorf("a waiting caller has %d bytes of stack", each)
	}
}

// readOne has room for what a repository's method keeps on its stack.
func readOne(t *testing.T, ctx context.Context, db *sql.DB, id int) {
	var room [200]byte
	var n int64
	if err := db.QueryRowContext(ctx, byID, id, "text").Scan(&n); err != nil {
		t.Error(err)
	}
	runtime.KeepAlive(&room)
}
