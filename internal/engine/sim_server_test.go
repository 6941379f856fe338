package engine_test

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakepg"
)

// who is what decides a caller's rows besides its SQL and arguments.
type who struct{ tenant, user string }

// A request is the value of a simulated caller's context.
type request struct {
	who       atomic.Pointer[who] // changes if the context is reused for another request
	applied   atomic.Int64        // the place at which its write took effect
	appliedAt atomic.Int64        // the time of that, as a time.Duration
	deafAt    atomic.Int64        // the place of the last read that ran on its goroutine and ignored its context
}

func newRequest(w who) *request {
	r := new(request)
	r.who.Store(&w)
	return r
}

type requestKey struct{}

func requestOf(ctx context.Context) *request {
	r, _ := ctx.Value(requestKey{}).(*request)
	return r
}

func whoOf(ctx context.Context) who {
	if r := requestOf(ctx); r != nil {
		return *r.who.Load()
	}
	return who{}
}

// A session is what the server knows of a connection.
type session struct {
	who     who
	holder  *holding
	typedTx bool
	setting string // until the transaction ends
	aborted bool
	pending *request // whose write waits for a commit
}

// A holding lasts from one reset of a connection to the next.
type holding struct {
	request *request
	lastArg int64 // of its reads
}

// An execution is one read as the server saw it.
type execution struct {
	id        int
	who       who
	setting   string
	arg       int64
	prepared  bool
	pipelined bool // it followed another caller's read on a connection that was not reset in between
	place     int64
	rows      int
	width     int
	fails     bool
	ended     atomic.Int64 // as a time.Duration; negative until then
}

func (e *execution) payload(row int) []byte { return bytes.Repeat([]byte{byte(e.id + row)}, e.width) }

// A fault is an error that the server made up. It has no execution if it came from a hook or a write.
type fault struct {
	exec *execution
	pgError
	badConn bool
}

func (f *fault) Is(target error) bool { return f.badConn && target == driver.ErrBadConn }

const (
	denied   = pgError("42501")
	shutdown = pgError("57P01")
	aborted  = pgError("25P02")

	setLocal = "SET LOCAL app.part = "
)

// driverTroubles happen in a database/sql driver, and no server can cause them.
var driverTroubles = []string{"panic", "panic in rows", "Goexit", "uncopyable"}

// uncopyable is a value that no replay can give to two callers.
type uncopyable struct{ _ chan int }

func (s *sim) newServer(flavor fakedb.Flavor) *fakedb.DB {
	enter := func(ctx context.Context, c *fakedb.Conn) error {
		err := s.hook(ctx)
		c.Session = session{who: whoOf(ctx), holder: &holding{request: requestOf(ctx)}}
		return err
	}
	return &fakedb.DB{
		Flavor:    flavor,
		Handle:    s.handle,
		OnConnect: enter,
		OnReset:   enter,
		OnPrepare: func(ctx context.Context, _ *fakedb.Conn, _ string) error { return s.hook(ctx) },
		OnValid:   func(*fakedb.Conn) bool { return !s.roll().percent(s.faults / 4) },
		OnCommit: func(c *fakedb.Conn) error {
			if state := c.Session.(session); !state.aborted {
				s.apply(state.pending)
			}
			return endTx(c)
		},
		OnRollback: endTx,
	}
}

func endTx(c *fakedb.Conn) error {
	state := c.Session.(session)
	c.Session = session{who: state.who, holder: state.holder}
	return nil
}

// roll returns dice for one goroutine.
func (s *sim) roll() dice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.luck.fork()
}

func (s *sim) hook(ctx context.Context) error {
	d := s.roll()
	if err := sleep(ctx, pick(d, 0, 0, ms, 3*ms)); err != nil || !d.percent(s.faults/4) {
		return err
	}
	return &fault{pgError: shutdown, badConn: d.percent(50)}
}

func (s *sim) apply(r *request) {
	if r != nil {
		r.appliedAt.Store(int64(s.now()))
		r.applied.Store(s.order.Add(1))
	}
}

func (s *sim) handle(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
	state := call.Conn.Session.(session)
	defer func() { call.Conn.Session = state }()
	switch setting, isSetup := strings.CutPrefix(call.SQL, setLocal); {
	case state.aborted || call.SQL == engine.AbortSQL:
		state.aborted = true
		return nil, aborted
	case isSetup && !call.Conn.InTx:
		s.t.Error("the setup was sent outside a transaction")
	case isSetup:
		state.setting += setting
		return nil, sleep(ctx, ms)
	case strings.HasPrefix(call.SQL, "SHOW"):
		return fakedb.Row("read committed"), nil
	case strings.Contains(call.SQL, "SELECT"):
		return s.handleRead(ctx, call)
	}
	d, r := s.roll(), requestOf(ctx)
	if s.pgx { // the context does not reach a server
		r = state.holder.request
	}
	if err := sleep(ctx, d.upTo(s.latency)); err != nil {
		return nil, err
	}
	switch {
	case call.SQL == "BEGIN":
		state.typedTx = true
	case call.SQL == "COMMIT":
		s.apply(state.pending)
	case call.Conn.InTx || state.typedTx:
		state.pending = r
	case !call.Exec:
		return &fakedb.Result{OnClose: func() { s.apply(r) }}, nil
	default:
		s.apply(r)
	}
	if d.percent(s.faults) { // a write may take effect and still fail
		return nil, &fault{pgError: shutdown}
	}
	return nil, nil
}

func (s *sim) handleRead(ctx context.Context, call *fakedb.Call) (res *fakedb.Result, err error) {
	d := s.roll()
	e := &execution{
		who: call.Conn.Session.(session).who, arg: call.Args[0].Value.(int64), prepared: call.Prepared,
		setting: call.Conn.Session.(session).setting, place: s.order.Add(1), rows: d.IntN(4) + 1, width: 16,
	}
	if call.Prepared && s.bindsAtPrepare() {
		e.who = call.PreparedIn.(session).who
	}
	holder := call.Conn.Session.(session).holder
	e.pipelined = holder.lastArg != 0 && holder.lastArg != e.arg
	holder.lastArg = e.arg
	e.ended.Store(-1)
	end := func() { e.ended.Store(int64(s.now())) }
	fakepg.WhenSent(ctx, end) // a result's age counts from its arrival
	defer func() {
		if res == nil {
			end()
		}
	}()
	s.mu.Lock()
	e.id = len(s.execs)
	s.execs = append(s.execs, e)
	s.mu.Unlock()

	trouble := ""
	if d.percent(s.faults) {
		trouble = pick(d, "error", "error", "error after rows", "bad connection", "bad connection after rows",
			"panic", "panic in rows", "Goexit", "hang", "deaf", "slow rows", "large", "huge", "uncopyable")
	}
	if s.pgx && slices.Contains(driverTroubles, trouble) {
		trouble = ""
	}
	// A panic on a caller's goroutine goes up through database/sql, which then leaks the connection.
	r := requestOf(ctx)
	inFlight := trouble != "" && !bytes.Contains(debug.Stack(), []byte("database/sql."))
	failure := &fault{exec: e, pgError: pick(d, denied, shutdown), badConn: strings.HasPrefix(trouble, "bad")}
	wait, pause := d.upTo(s.latency), time.Duration(0)
	switch trouble {
	case "hang":
		wait = pick(d, sec, 20*sec)
	case "deaf":
		// In a transaction database/sql would wait for this on a mutex, which stops the fake clock.
		if !call.Conn.InTx {
			if !inFlight && !s.pgx {
				r.deafAt.Store(e.place)
			}
			time.Sleep(50 * ms)
		}
	case "slow rows":
		pause = 5 * ms
	case "large":
		e.rows, e.width, pause = 6, 2<<10, d.upTo(ms)
	case "huge":
		e.rows, e.width, pause = 5, 16<<10, d.upTo(ms)
	}
	if err := sleep(ctx, wait); err != nil {
		return nil, err
	}
	switch {
	case trouble == "error" || trouble == "bad connection":
		return nil, failure
	case trouble == "panic" && inFlight:
		panic(e)
	case trouble == "Goexit" && inFlight:
		runtime.Goexit()
	}

	e.fails = strings.HasSuffix(trouble, "after rows")
	more := func(ctx context.Context, i int) ([]driver.Value, error) {
		switch {
		case pause > 0 && sleep(ctx, pause) != nil:
			return nil, ctx.Err()
		case trouble == "panic in rows" && inFlight && i == e.rows-1:
			end()
			panic(e)
		case i == e.rows && e.fails:
			return nil, failure
		case i == e.rows:
			return nil, io.EOF
		case trouble == "uncopyable" && i == e.rows-1:
			return []driver.Value{int64(e.id), e.payload(i), &uncopyable{}}, nil
		}
		return []driver.Value{int64(e.id), e.payload(i), nil}, nil
	}
	return &fakedb.Result{Sets: []fakedb.Set{{Columns: []string{"execution", "payload", "extra"}, More: more}}, OnClose: end}, nil
}

func (e *execution) String() string {
	return fmt.Sprintf("execution %d of %v %d (place %d, ended at %v)", e.id, e.who, e.arg, e.place, time.Duration(e.ended.Load()))
}

// isOutage reports whether err is one of those that StaleIfError may hide.
func isOutage(err error) bool {
	var f *fault
	return !errors.As(err, &f) || f.badConn || f.pgError != denied
}
