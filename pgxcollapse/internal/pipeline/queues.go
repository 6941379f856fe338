package pipeline

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

const maxStatements = 1024

// Queues holds the reads of one pool that are waiting for a connection. It is safe for concurrent use.
type Queues struct {
	free      func() int32
	acquiring atomic.Int32 // reads that are in their connect function

	mu    sync.RWMutex
	bySQL map[string]*history // the statements that have had to wait
}

// NewQueues takes a function that returns how many more connections the pool could hand out at once.
func NewQueues(free func() int32) *Queues {
	return &Queues{free: free, bySQL: make(map[string]*history)}
}

// Spare reports whether a connection could be had without waiting. One that has just been given back looks free
// until the read that waits for it has woken.
func (qs *Queues) Spare() bool { return qs.free() > qs.acquiring.Load() }

// A Reply is what became of a read in [Queues.Do]. At most one of Conn, Result and Err is set. With none of them,
// the caller has to get a connection and send the read alone.
type Reply struct {
	// Conn is what connect returned. No other read goes along, so the caller sends its own and releases Conn.
	Conn Conn

	// Result has the rows from a pipeline, or the read's own error. Answer is then that to the question.
	Result *replay.Result
	Answer string

	// Err is from BEGIN, the setup or a context.
	Err error
}

// Do waits until the read has been answered in a pipeline, or has a connection to itself. Reads go together if their
// SQL, Begin, Question and Group are equal.
//
// It calls connect at most once, on the caller's goroutine, and returns no error but that of connect. If other reads
// go along on that connection, their pipeline releases it, possibly after Do has returned.
func (qs *Queues) Do(ctx context.Context, r *Read, connect func() (Conn, error)) (Reply, error) {
	h := qs.find(r.SQL)
	if h == nil && qs.acquiring.Load() > 0 {
		h = qs.add(r.SQL)
	}
	if h == nil {
		qs.acquiring.Add(1)
		defer qs.acquiring.Add(-1)
		c, err := connect()
		return Reply{Conn: c}, err
	}

	values, known := r.Group.GroupKey()
	if !known {
		return Reply{}, nil
	}
	q, w := qs.enter(ctx, h, r, group{values, r.Begin, r.Question})
	if w != nil && !q.awaitPromotion(w) {
		return w.outcome, nil
	}
	c, members, err := q.acquire(r, connect)
	if len(members) == 0 {
		return Reply{Conn: c}, err
	}
	w = newWaiter(ctx, r)
	members[0] = w
	startPipeline(h, c, members)
	w.await()
	return w.outcome, nil
}

// A Stopwatch times a read that is sent alone, which tells how many of its kind fit into a pipeline.
type Stopwatch struct {
	history *history
	began   time.Time
}

// StartStopwatch is called before a read is sent alone.
func (qs *Queues) StartStopwatch(sql string) Stopwatch {
	h := qs.find(sql)
	if h == nil {
		return Stopwatch{}
	}
	return Stopwatch{h, time.Now()}
}

// Stop is called when the server has begun to answer.
func (s Stopwatch) Stop() {
	if s.history != nil {
		s.history.record(1, time.Since(s.began))
	}
}

func (qs *Queues) find(sql string) *history {
	qs.mu.RLock()
	defer qs.mu.RUnlock()
	return qs.bySQL[sql]
}

func (qs *Queues) add(sql string) *history {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	h := qs.bySQL[sql]
	if h == nil {
		if len(qs.bySQL) == maxStatements {
			clear(qs.bySQL)
		}
		h = &history{stall: defaultStall, queues: make(map[group]*queue)}
		qs.bySQL[strings.Clone(sql)] = h
	}
	return h
}

// Assume is for tests. It sets how long a read of sql takes, where zero is not known, and when its pipelines stall.
func (qs *Queues) Assume(sql string, perRead, stall time.Duration) {
	h := qs.add(sql)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.perRead = perRead
	h.paused = false
	h.stall = stall
}

// Waiting is for tests. It returns how many reads of sql are waiting for a connection.
func (qs *Queues) Waiting(sql string) (n int) {
	h := qs.add(sql)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queues {
		n += q.acquirers + len(q.waiting)
	}
	return n
}
