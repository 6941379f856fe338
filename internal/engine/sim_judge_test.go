package engine_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// A reading is one simulated read: what it may get, and what it got.
type reading struct {
	who          who
	arg          int64
	asked        freshness
	marked       bool
	alone        bool // it must not be shared
	prepared     bool
	inTx         bool
	afterFailure bool // of a statement in its transaction
	setting      string
	endsAt       time.Duration

	place, written, forgotten int64 // as it began
	began, answered           time.Duration

	exec    *execution
	rows    int
	gaveUp  bool // it closed its rows early
	deaf    bool // it executed itself, on a driver that ignored its context
	err     error
	ctxErr  error
	closing bool
	events  []sc.Event
}

type readingKey struct{}

func (s *sim) onQuery(ctx context.Context, e sc.Event) {
	if r, ok := ctx.Value(readingKey{}).(*reading); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		// database/sql tries a pinned statement again after this error, as it does on the bare driver.
		if n := len(r.events); n > 0 && ranAlone(&r.events[n-1]) && errors.Is(r.events[n-1].Err, driver.ErrBadConn) {
			r.events = r.events[:n-1]
		}
		r.events = append(r.events, e)
	}
}

// judge checks every read, and counts in seen what became of them.
func (s *sim) judge(stats sc.Stats, seen map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	outcomes := map[sc.Outcome]int64{}
	for _, r := range s.reads {
		var e sc.Event
		if len(r.events) > 0 {
			e = r.events[0]
			outcomes[e.Outcome]++
			seen[strings.TrimSpace(string(e.Outcome)+" "+string(e.Reason))]++
			if r.inTx {
				seen[string(e.Outcome)+" in a transaction"]++
			}
		}
		if e.Outcome == sc.OutcomeStale && e.Err != nil {
			seen["stale for an error"]++
		}
		if r.exec != nil && r.exec.pipelined && r.inTx {
			seen["pipelined in a transaction"]++
		} else if r.exec != nil && r.exec.pipelined {
			seen["pipelined"]++
		}
		if r.err != nil && r.rows > 0 {
			seen["error after rows"]++
		}
		kind, badError := s.judgeError(r)
		seen["error: "+kind]++
		for _, wrong := range []string{judgeEnd(r, &e), s.judgeRows(r), judgeAge(r, &e), badError} {
			if wrong != "" {
				s.t.Errorf("%s\nread: %+v\nerror: %v\nrows: %v", wrong, *r, r.err, r.exec)
			}
		}
	}
	equal(s.t, "Stats.Shared", stats.Shared, outcomes[sc.OutcomeShared])
	equal(s.t, "Stats.Cached", stats.Cached, outcomes[sc.OutcomeCached]+outcomes[sc.OutcomeStale])
	equal(s.t, "Stats.Stale", stats.Stale, outcomes[sc.OutcomeStale])
	equal(s.t, "Stats.Refused", stats.Refused, outcomes[sc.OutcomeRefused])
	equal(s.t, "Stats.Canceled", stats.Canceled, outcomes[sc.OutcomeCanceled])
}

func ranAlone(e *sc.Event) bool { return e.Outcome == "" || e.Outcome == sc.OutcomeBypassed }

func judgeEnd(r *reading, e *sc.Event) string {
	switch {
	case len(r.events) > 1:
		return "a call ended twice"
	case len(r.events) == 0 && r.marked && r.rows > 0:
		return "a marked call had no event"
	case r.alone && !ranAlone(e):
		return "a call was shared that must not be"
	case !ranAlone(e) && !r.deaf && r.endsAt > 0 && r.answered > max(r.endsAt, r.began):
		return "a call went on waiting after its context ended"
	}
	return ""
}

func (s *sim) judgeRows(r *reading) string {
	x := r.exec
	switch {
	case x == nil && r.err == nil:
		return "an empty success"
	case x == nil:
		return ""
	case x.who != r.who || x.setting != r.setting:
		return "another tenant's rows"
	case x.arg != r.arg:
		return "another query's rows"
	case s.cfg.Dialect == sc.DialectMySQL && s.fake.Flavor != fakedb.SkipArgs && x.prepared != r.prepared:
		return "a prepared and a direct call shared on MySQL"
	case r.err == nil && !r.gaveUp && (r.rows != x.rows || x.fails):
		return "a short result passed for whole"
	}
	return ""
}

// judgeAge goes by what the server saw, and takes nothing from the event that would excuse an older answer,
// other than that there was an outage.
func judgeAge(r *reading, e *sc.Event) string {
	x, f := r.exec, r.asked
	switch {
	case x == nil || x.place > r.place:
		return ""
	case ranAlone(e) || f.strict:
		return "rows from before the call began"
	case x.place < r.forgotten:
		return "rows from before a Forget"
	case !f.relaxed && x.place < r.written:
		return "rows from before a write"
	}
	ended := time.Duration(x.ended.Load())
	age, limit := r.began-ended, f.maxAge+f.revalidate
	if e.Err != nil && ended < r.answered && e.Outcome == sc.OutcomeStale {
		if !isOutage(e.Err) || errors.Is(e.Err, context.Canceled) {
			return "stale rows hid an error that is no outage"
		}
		age, limit = r.answered-ended, f.maxAge+f.ifError
	}
	switch {
	case age <= 0: // the flight was still running
		return ""
	case x.fails:
		return "a failed result was kept"
	case age >= limit:
		return "rows older than the call allowed"
	case e.Outcome != sc.OutcomeStale && (age >= f.maxAge || e.Outcome != sc.OutcomeCached):
		return "the event does not say how old the rows are"
	}
	return ""
}

// judgeError requires a cause for each error that concerns this call.
func (s *sim) judgeError(r *reading) (kind, wrong string) {
	unless := func(caused bool) string {
		if caused {
			return ""
		}
		return "an error that the call had no cause to get"
	}
	ofThisCall := func(x *execution) bool {
		return x == nil || x.arg == r.arg && time.Duration(x.ended.Load()) >= r.began
	}
	var f *fault
	var p *sc.PanicError
	switch err := r.err; {
	case err == nil:
		return "none", ""
	case s.pgx && (outage.SQLState(err) == string(aborted) || strings.Contains(err.Error(), "transaction is aborted")):
		return "aborted", unless(r.afterFailure)
	case errors.Is(err, aborted):
		return "aborted", unless(r.inTx && s.cfg.ShareInTx)
	case errors.As(err, &f):
		return "fault", unless(ofThisCall(f.exec) && (f.exec == nil || f.exec.who == r.who))
	case errors.As(err, &p):
		x, _ := p.Value.(*execution)
		return "panic", unless((x != nil || p.Value == nil) && ofThisCall(x))
	case errors.Is(err, sc.ErrTimeout):
		return "timeout", unless(s.cfg.Timeout > 0)
	case errors.Is(err, sc.ErrOverloaded):
		return "overloaded", unless(s.cfg.MaxWaiters > 0 || s.cfg.MaxWait > 0 && r.answered-r.began >= s.cfg.MaxWait)
	case errors.Is(err, context.Canceled) && errors.As(err, new(*pgconn.ConnectError)): // closing a pgxpool ends its dials
		return "closed", unless(r.closing)
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return "context", unless(r.ctxErr != nil && errors.Is(err, r.ctxErr))
	case errors.Is(err, sql.ErrTxDone):
		return "context", unless(r.ctxErr != nil)
	case err.Error() == "sql: statement is closed": // database/sql closes a transaction's statements as it rolls back
		return "context", unless(r.prepared && r.inTx && r.ctxErr != nil)
	case err.Error() == "sql: database is closed", err.Error() == "closed pool":
		return "closed", unless(r.closing)
	case err.Error() == driver.ErrBadConn.Error(), errors.Is(err, sql.ErrConnDone):
		return "bad connection", unless(s.faults > 0 || r.closing)
	case strings.HasPrefix(err.Error(), "pgxpool: too many failed attempts"): // it found each connection bad or too old
		return "bad connection", unless(s.faults > 0 || s.cfg.Pool.MaxLifetime > 0)
	case s.pgx && (errors.Is(err, io.ErrUnexpectedEOF) || strings.HasSuffix(err.Error(), "conn closed")):
		return "bad connection", unless(s.faults > 0 || r.afterFailure)
	}
	return "unknown", unless(false)
}
