package match

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

const (
	explainTimeout = 10 * time.Second
	retryAfter     = 2 * time.Second // an attempt that failed
	recheckAfter   = time.Minute     // a plan that cannot be cached, since the cause may have passed

	// Statements are explained one at a time. After the first burst, as at a start or a migration, there is a pause between
	// them. A service that writes its values into its SQL would else keep a connection busy for good.
	maxQueued    = 512
	explainBurst = 512
	explainPause = 100 * time.Millisecond
)

// An Explainer makes a statement's plan on one of the handle's connections. It runs in the background.
type Explainer func(ctx context.Context, publication string) (*plan.Plan, error)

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
	paidTo  time.Duration // on the clock: when the jobs so far would have ended, had each had its pause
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
	q.paidTo = max(q.paidTo, now)
	if len(q.jobs) == maxQueued || q.paidTo-now > explainBurst*explainPause {
		return false, false
	}
	q.paidTo += explainPause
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
	if err != nil {
		s.explainAgainAt(m.clock.Elapsed() + retryAfter)
		return
	}
	done := &planned{Plan: p}
	for i := range p.Scans {
		done.scans = append(done.scans, newScan(&p.Scans[i]))
	}
	s.planned.Store(done)
	if p.NotCached != "" {
		s.explainAgainAt(m.clock.Elapsed() + recheckAfter)
	}
}

var errUnsteady = errors.New("the statement's tables keep changing")

// watchedPlan returns a plan that was made while the stream already watched all that it rests on. Only the plan can say
// what that is, so the first statement on a table is explained twice.
func (m *Matcher) watchedPlan(job explainJob) (*plan.Plan, error) {
	ctx, cancel := context.WithTimeout(m.explaining.closing, explainTimeout)
	defer cancel()
	period := job.statement.period
	for range 3 {
		p, err := job.explain(ctx, period.Publication)
		if err != nil {
			return nil, err
		}
		unwatched := changes.NotIn(period.watched, p.Objects)
		if len(unwatched) == 0 {
			return p, nil
		}
		if err := m.source.Watch(ctx, period.Period, p.Objects); err != nil {
			return nil, err
		}
		period.watched.add(unwatched)
	}
	return nil, errUnsteady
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
