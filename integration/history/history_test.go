package history

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var leastReads = flag.Int("reads", 0, "repeat the faults until the history has this many reads")

const instances = 2

// A world is a primary with a synchronous standby, the instances of a service, and another program that writes.
type world struct {
	t                *testing.T
	primary, standby *testserver.Server
	streams, handles *testserver.Proxy
	db               *rig.Postgres // the other program's, through handles

	// While mayLose is set the other program's commits wait for nothing, so they are visible before they are streamed.
	// The instances' commits wait for the standby, so they are streamed before they are visible.
	mayLose atomic.Bool
	writing sync.Mutex // held for each of the other program's writes

	mu    sync.Mutex
	ops   []op
	reads int
	hits  map[string]int // by handle
}

func TestHistory(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mayLose.Store(true)
	stopWriter := w.startWriter()
	for range instances {
		w.startInstance()
	}

	w.awaitHits("the start")
	for first := true; first || w.countReads() < *leastReads*3/4; first = false {
		w.suffer("killed senders", w.killSenders)
		w.suffer("a silent link", w.silenceStreams)
		w.suffer("a lost standby", w.stallCommits)
		w.suffer("migrations", w.migrate)
	}
	w.mayLose.Store(false)
	firstOutage := time.Now()
	for first := true; first || w.countReads() < *leastReads*7/8; first = false {
		w.suffer("a restart", w.restart)
	}
	w.suffer("a failover", w.failOver)
	for w.countReads() < *leastReads {
		w.suffer("killed senders", w.killSenders)
	}
	stopWriter()

	w.mu.Lock()
	ops := w.ops
	t.Logf("%d reads in %d ops; hits: %v", w.reads, len(ops), w.hits)
	w.mu.Unlock()
	found := violations(ops)
	for _, o := range ops {
		if o.Err != "" && o.End.Before(firstOutage) {
			found = append(found, fmt.Sprintf("a call failed though the database was up: %+v", o))
		}
	}
	if len(found) > 0 {
		t.Errorf("%d violations, which begin:\n%s", len(found), strings.Join(found[:min(len(found), 10)], "\n"))
	}
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, hits: map[string]int{}}
	w.primary = testserver.OwnPostgres(t, testserver.Logical("synchronous_standby_names=standby")...)
	w.standby = w.primary.Standby(testserver.Logical()...)
	w.streams = testserver.NewProxy(t, w.primary.DSN)
	w.handles = testserver.NewProxy(t, w.primary.DSN)
	w.db = rig.At(t, w.handles.DSN, schema)
	return w
}

func asRole(dsn, role string) string { return strings.Replace(dsn, "postgres@", role+"@", 1) }

func (w *world) record(o op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ops = append(w.ops, o)
	if !o.Write && o.Err == "" {
		w.reads++
	}
	if o.Hit {
		w.hits[o.Handle]++
	}
}

func (w *world) countReads() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.reads
}

func (w *world) startInstance() {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), streamVariable+"="+asRole(w.streams.DSN, "stream"), handleVariable+"="+asRole(w.handles.DSN, "app"))
	var log bytes.Buffer
	cmd.Stderr = &log
	in, err := cmd.StdinPipe()
	rig.Must(w.t, err)
	out, err := cmd.StdoutPipe()
	rig.Must(w.t, err)
	rig.Must(w.t, cmd.Start())
	var reading sync.WaitGroup
	reading.Go(func() {
		ops := json.NewDecoder(out)
		for {
			var o op
			if ops.Decode(&o) != nil {
				return
			}
			w.record(o)
		}
	})
	w.t.Cleanup(func() {
		in.Close()
		reading.Wait()
		if err := cmd.Wait(); err != nil || w.t.Failed() {
			w.t.Errorf("an instance ended with %v, and logged:\n%s", err, &log)
		}
	})
}

func (w *world) startWriter() (stop func()) {
	var stopped atomic.Bool
	var writer sync.WaitGroup
	writer.Go(func() {
		// It keeps pace with the reads, so that a busy machine has the same share of hits.
		for due := 0; !stopped.Load(); time.Sleep(time.Millisecond) {
			if reads := w.countReads(); reads >= due {
				due = reads + rand.N(100)
				w.write()
			}
		}
	})
	stop = func() {
		stopped.Store(true)
		writer.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

func (w *world) write() {
	w.writing.Lock()
	defer w.writing.Unlock()
	o := randomWrite("")
	query := writeSQL(o.Tenant)
	if w.mayLose.Load() {
		query = strings.Replace(query, "WHERE", "WHERE set_config('synchronous_commit', 'off', true) <> '' AND", 1)
	}
	var err error
	o.Start = time.Now()
	o.Versions, err = collect(w.db.Admin.Query(query, o.Value))
	o.End = time.Now()
	if err == nil {
		w.record(o)
	}
}

func (w *world) suffer(name string, fault func()) {
	w.t.Helper()
	start := time.Now()
	fault()
	w.awaitHits(name)
	w.t.Logf("%s: %v, now %d reads", name, time.Since(start).Round(time.Millisecond), w.countReads())
}

// awaitHits returns once the stream has answered some reads of every handle's. Without that, the history shows nothing.
func (w *world) awaitHits(after string) {
	w.t.Helper()
	const enough = 10
	since, next, hits := time.Now(), 0, map[string]int{}
	rig.Await(w.t, "handles that cache after "+after, instances*len(frontEnds), func() (caching int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, o := range w.ops[next:] {
			if o.Hit && o.Start.After(since) {
				hits[o.Handle]++
			}
		}
		next = len(w.ops)
		for _, n := range hits {
			if n >= enough {
				caching++
			}
		}
		return caching
	})
}
