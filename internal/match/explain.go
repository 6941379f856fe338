package match

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

const (
	explainTimeout = 10 * time.Second

	// A statement that cannot be cached is explained again, since the cause may pass. The pause doubles each time.
	retryAfter   = 2 * time.Second // the first pause after an attempt that failed
	recheckAfter = time.Minute     // and after a plan
	longestPause = 5 * time.Minute

	// Statements are explained one at a time. After a burst, as at a start or a migration, one is queued in each
	// explainInterval. A service that writes its values into its SQL would else keep a connection busy for good.
	maxQueued       = 512
	explainBurst    = 512
	explainInterval = 100 * time.Millisecond
)

// An Explainer makes a statement's plan on one of the handle's connections. It runs in the background. The other
// arguments are for the [plan.Request].
type Explainer func(ctx context.Context, publication string, watched func(changes.Objects) bool) (*plan.Plan, error)

type explainJob struct {
	statement *Statement
	explain   Explainer
}

// An explainQueue has a goroutine only while it has jobs.
type explainQueue struct {
	closing context.Context
	close   context.CancelFunc

	mu      sync.Mutex
	jobs    []explainJob
	running bool
	nextDue time.Duration // on the clock: when the next job could be queued, had there been no burst
}

func (q *explainQueue) init() { q.closing, q.close = context.WithCancel(context.Background()) }

// ExplainIfDue has s explained in the background, unless that has been done or is under way.
func (m *Matcher) ExplainIfDue(s *Statement, newExplainer func() Explainer) {
	retryAt := s.retryAt.Load()
	if retryAt == int64(clock.Forever) {
		return
	}
	now := m.clock.Elapsed()
	if int64(now) < retryAt || !s.retryAt.CompareAndSwap(retryAt, int64(clock.Forever)) {
		return
	}
	added, start := m.explaining.add(explainJob{s, newExplainer()}, now)
	if !added {
		s.explainAgainAt(now + retryAfter)
	}
	if start {
		go m.runJobs()
	}
}

func (q *explainQueue) add(job explainJob, now time.Duration) (added, start bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.nextDue = max(q.nextDue, now)
	if len(q.jobs) == maxQueued || q.nextDue-now > explainBurst*explainInterval {
		return false, false
	}
	q.nextDue += explainInterval
	q.jobs = append(q.jobs, job)
	start = !q.running
	q.running = true
	return true, start
}

func (q *explainQueue) next() (job explainJob, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.jobs) == 0 || q.closing.Err() != nil {
		q.jobs = nil
		q.running = false
		return job, false
	}
	job = q.jobs[0]
	q.jobs = q.jobs[1:]
	return job, true
}

func (m *Matcher) runJobs() {
	for {
		job, ok := m.explaining.next()
		if !ok {
			return
		}
		if job.statement.period == m.current.Load() {
			m.run(job)
		}
	}
}

func (m *Matcher) run(job explainJob) {
	s := job.statement
	p, err := m.watchedPlan(job)
	leastPause := recheckAfter
	if err != nil {
		p = &plan.Plan{NotCached: describeFailure(err)}
		leastPause = retryAfter
	}
	done := &planned{Plan: p}
	for i := range p.Scans {
		done.scans = append(done.scans, newScan(&p.Scans[i]))
	}
	s.planned.Store(done)
	if p.NotCached != "" {
		s.pause = min(max(2*s.pause, leastPause), longestPause)
		s.explainAgainAt(m.clock.Elapsed() + s.pause)
	}
}

// describeFailure leaves out the driver's message, which may quote a value of the caller's setup.
func describeFailure(err error) string {
	if errors.Is(err, plan.ErrNotWatched) {
		return err.Error()
	}
	if state := outage.SQLState(err); state != "" {
		return "the last attempt to explain it has failed (SQLSTATE " + state + ")"
	}
	return "the last attempt to explain it has failed"
}

// watchedPlan returns a plan that was made while the stream already watched all that it rests on. Only the plan can say
// what that is, so the first attempt for a table ends early, and is repeated.
func (m *Matcher) watchedPlan(job explainJob) (*plan.Plan, error) {
	ctx, cancel := context.WithTimeout(m.explaining.closing, explainTimeout)
	defer cancel()
	period := job.statement.period
	for range 3 {
		var used changes.Objects
		p, err := job.explain(ctx, period.Publication, func(objects changes.Objects) bool {
			used = objects
			return len(changes.NotIn(period.watched, objects)) == 0
		})
		if err == nil && p.NotCached == "" {
			return p, m.watch(ctx, period, used)
		}
		if !errors.Is(err, plan.ErrNotWatched) {
			return p, err
		}
		used.Uncached = true
		if err := m.watch(ctx, period, used); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: they keep changing", plan.ErrNotWatched)
}

func (m *Matcher) watch(ctx context.Context, p *period, objects changes.Objects) error {
	if err := m.source.Watch(ctx, p.Period, objects); err != nil {
		return fmt.Errorf("%w: %w", plan.ErrNotWatched, err)
	}
	p.watched.add(changes.NotIn(p.watched, objects))
	return nil
}

// watched is the objects that the stream has been asked to watch. Only the goroutine that explains uses it.
type watched map[changes.Object]bool

func (w *watched) add(objects []changes.Object) {
	if *w == nil {
		*w = watched{}
	}
	for _, o := range objects {
		(*w)[o] = true
	}
}
