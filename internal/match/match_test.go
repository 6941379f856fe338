package match

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

const (
	server = "the stream's server"
	maxLag = time.Second
	key    = 12345
)

// A rig is a Matcher in a synctest bubble, and its stream.
type rig struct {
	*testing.T
	*Matcher
	changes.Source // a method that the rig lacks must not be called
	listener       changes.Listener

	explained, waits int
	explainErr       error
	rewritten        bool // the table has changed since it was first watched
}

func (r *rig) Listen(l changes.Listener) func() {
	r.listener = l
	return func() {}
}

func (r *rig) CatchUp(context.Context, time.Time) bool {
	r.waits++
	return false
}

func (r *rig) Watch(_ context.Context, _ *changes.Period, objects changes.Objects) error {
	if r.rewritten && !objects.Uncached {
		return errors.New("the period is over")
	}
	return nil
}

func (*rig) Status() changes.Status { return changes.Status{Following: true} }

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.Matcher = New(r, clock.New(), func() {})
		defer r.Close()
		r.begin()
		test(r)
	})
}

func (r *rig) begin() {
	r.listener.Begin(&changes.Period{Server: server, MaxLag: maxLag})
	r.pass(time.Millisecond)
}

// pass moves the clock on, with all in order.
func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	r.listener.CaughtUp(time.Now(), time.Now())
	r.NoteServer(server, r.clock.Now())
}

func (r *rig) explain(_ context.Context, _ string, watched func(changes.Objects) bool) (*plan.Plan, error) {
	r.explained++
	if r.explainErr != nil {
		return nil, r.explainErr
	}
	if !watched(changes.Objects{Relations: []uint32{table.ID}}) {
		return nil, plan.ErrNotWatched
	}
	return &plan.Plan{Scans: []plan.Scan{{Table: table.ID, Name: "t", AllColumns: true, Remedy: "ALTER TABLE t"}}}, nil
}

type result struct {
	*Dependencies
	sentAt clock.Instant
}

// execute does what the engine does for one execution.
func (r *rig) execute(key uint64) result {
	s := r.Executing(key)
	if s == nil {
		return result{}
	}
	d := s.Dependencies(plan.Call{})
	r.ExplainIfDue(s, func() Explainer { return r.explain })
	synctest.Wait()
	d.Hold()
	return result{d, r.clock.Tick()}
}

func (r *rig) cached() result {
	r.Helper()
	r.execute(key)
	r.execute(key)
	res := r.execute(key)
	if res.Dependencies == nil {
		r.Fatal("the third execution is not cached")
	}
	r.want(res, 0, Unchanged)
	return res
}

func (r *rig) want(res result, moment clock.Instant, want Standing) {
	r.Helper()
	if got := r.Judge(res.Dependencies, res.sentAt, moment, r.clock.Now()); got != want {
		r.Errorf("the standing is %d, want %d", got, want)
	}
}

func TestPlanIsNotUsedIfItsTableChangedWhileItWasMade(t *testing.T) {
	run(t, func(r *rig) {
		r.rewritten = true
		r.execute(key)
		r.execute(key)
		if r.execute(key).Dependencies != nil {
			r.Error("the result is cached")
		}
		if r.explained != 2 {
			r.Errorf("explained %d times, want once before the table was watched and once after", r.explained)
		}
	})
}

func TestResultIsRefusedAfter(t *testing.T) {
	for name, event := range map[string]func(*rig){
		"a truncation":   func(r *rig) { r.listener.Changed(&changes.Batch{Tables: []uint32{table.ID}}) },
		"a lost stream":  func(r *rig) { r.listener.Begin(nil) },
		"a new period":   (*rig).begin,
		"a reset":        func(r *rig) { r.Reset() },
		"close":          func(r *rig) { r.Close() },
		"ten minutes":    func(r *rig) { r.pass(MaxHold + time.Second) },
		"another server": func(r *rig) { r.NoteServer("another", r.clock.Now()) },
		"a silent stream": func(r *rig) {
			time.Sleep(maxLag + 1)
			r.listener.CaughtUp(time.Now().Add(-maxLag-1), time.Now())
		},
		"no check of the schema": func(r *rig) {
			time.Sleep(maxLag + 1)
			r.listener.CaughtUp(time.Now(), time.Now().Add(-maxLag-1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				res := r.cached()
				event(r)
				r.want(res, 0, Refused)
			})
		})
	}
}

func TestStreamHasToPassTheCallsMoment(t *testing.T) {
	run(t, func(r *rig) {
		before := r.clock.Tick()
		res := r.cached()
		r.want(res, before, Unchanged)
		moment := r.clock.Tick()
		r.pass(0) // on a coarse clock, the stream may have asked first
		r.want(res, moment, NotCaughtUp)
		r.pass(time.Millisecond)
		r.want(res, moment, Unchanged)
	})
}

func TestNobodyWaitsForAStreamThatIsLate(t *testing.T) {
	run(t, func(r *rig) {
		res := r.cached()
		r.GaveUp(r.clock.Tick())
		r.Matcher.CatchUp(r.Context(), res.Dependencies, r.clock.Tick())
		if r.waits != 0 {
			r.Error("a call has waited again")
		}
		r.pass(time.Millisecond)
		r.Matcher.CatchUp(r.Context(), res.Dependencies, r.clock.Tick())
		if r.waits != 1 {
			r.Error("no call waits once the stream is back")
		}
	})
}

func TestServerIsConfirmedAgain(t *testing.T) {
	run(t, func(r *rig) {
		res := r.cached()
		for _, want := range []Standing{ServerDue, ServerUnknown} {
			time.Sleep(maxLag * 3 / 5)
			r.listener.CaughtUp(time.Now(), time.Now())
			r.want(res, 0, want)
		}
		r.pass(0)
		r.want(res, 0, Unchanged)
	})
}

func TestNothingIsCachedWhileAConnectionToAnotherServerIsInUse(t *testing.T) {
	run(t, func(r *rig) {
		var conn ConnState
		answer, asked := "a replica", 0
		use := func() {
			_ = r.CheckConn(&conn, func() (Answer, error) { // it cannot fail
				asked++
				return Answer{answer, "a session"}, nil
			})
		}
		for range 100 {
			use()
			r.pass(maxLag / 4)
			if r.execute(key).Dependencies != nil || r.Matcher.Status().Problem != otherServer {
				r.Fatal("the other server is not noticed")
			}
		}
		answer = server // as behind a pooler after a failover
		r.pass(distrustFor + maxLag)
		use()
		r.cached()
		r.pass(time.Minute)
		use()
		if asked != 21 {
			r.Errorf("the connection was asked %d times", asked)
		}
	})
}

func TestNothingIsCachedWhileConnectionsDifferInTheirSessions(t *testing.T) {
	run(t, func(r *rig) {
		conns := map[string]*ConnState{"old": {}, "new": {}}
		use := func(session string) {
			_ = r.CheckConn(conns[session], func() (Answer, error) { return Answer{server, session}, nil }) // it cannot fail
		}
		use("old")
		res := r.cached()
		for range 20 {
			use("new")
			r.pass(time.Second)
			use("old")
			if r.execute(key).Dependencies != nil || r.Describe(nil).NotCached != mixedSessions {
				r.Fatal("the difference is not noticed")
			}
		}
		r.want(res, 0, Refused)
		use("new")
		r.pass(distrustFor)
		res = r.cached()
		use("new")
		r.want(res, 0, Unchanged)
		use("old")
		r.want(res, 0, Refused)
	})
}

func TestOnlyStatementsThatRepeatAreExplained(t *testing.T) {
	run(t, func(r *rig) {
		for n := range uint64(10_000) {
			r.execute(n + key + 1)
		}
		r.cached()
		if r.explained != 2 {
			r.Errorf("%d plans, want one before the table is watched and one after", r.explained)
		}
		for n := range uint64(5000) {
			r.execute(n + 10*key)
			r.execute(n + 10*key)
		}
		if r.explained < explainBurst/2 || r.explained > explainBurst+2 {
			r.Errorf("%d plans at once", r.explained)
		}
	})
}

func TestFailedExplainIsTriedAgainLater(t *testing.T) {
	run(t, func(r *rig) {
		r.explainErr = errors.New("a lock")
		for range 10 {
			r.execute(key)
		}
		if r.explained != 1 {
			r.Errorf("%d attempts", r.explained)
		}
		for range time.Hour / time.Second {
			r.pass(time.Second)
			r.execute(key)
		}
		if r.explained < 10 || r.explained > 20 {
			r.Errorf("%d attempts in an hour", r.explained)
		}
		if why := r.Describe(r.Find(key)).NotCached; why == "" || strings.Contains(why, r.explainErr.Error()) {
			r.Errorf("the reason is %q", why)
		}
		r.explainErr = nil
		r.pass(longestPause)
		r.cached()
	})
}

func TestStatementThatIsAlwaysEvictedIsCachedOnlyWhileThatPays(t *testing.T) {
	run(t, func(r *rig) {
		r.cached()
		share := func(use func(result)) float64 {
			cached := 0
			for range fullCredit {
				r.pass(time.Millisecond)
				if res := r.execute(key); res.Dependencies != nil {
					cached++
					use(res)
				}
			}
			return float64(cached) / fullCredit
		}
		evict := func(res result) {
			r.listener.Changed(&changes.Batch{Tables: []uint32{table.ID}})
			r.want(res, 0, Refused)
		}
		share(evict)
		if got := share(evict); got > 0.1 {
			r.Errorf("%.2f of the results are still cached", got)
		}
		if d := r.Describe(r.Find(key)); d.NotCached == "" || d.EvictedBy != "t" || d.Remedy != "ALTER TABLE t" {
			r.Errorf("it is described as %+v", d)
		}
		if got := share(result.Answered); got < 0.7 {
			r.Errorf("only %.2f are cached once they are used again", got)
		}
	})
}
