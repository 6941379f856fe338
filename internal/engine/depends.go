package engine

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/match"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

// This file finds out which rows a result depends on, so that the change stream can vouch for it.

// findDependencies returns nil unless the result of the call's execution is to be cached until its rows change.
func (c *call[R]) findDependencies(ctx context.Context) *match.Dependencies {
	if c.changes == nil || c.checking {
		return nil
	}
	s := c.changes.Executing(c.statementKey())
	if s == nil || c.streamObstacle().NotCached != "" {
		return nil
	}
	c.changes.ExplainIfDue(s, func() match.Explainer { return c.newExplainer(ctx) })
	return s.Dependencies(plan.Call{Args: c.Args, Setting: c.ownSetup().value})
}

var noSetup setup

func (c *call[R]) ownSetup() *setup {
	if c.Tx == nil {
		return &noSetup
	}
	return &c.Tx.setup
}

var statementSeed = maphash.MakeSeed()

// statementKey is equal for calls that one plan is good for.
func (c *call[R]) statementKey() uint64 {
	var h maphash.Hash
	h.SetSeed(statementSeed)
	sum := c.Text.Sum()
	_, _ = h.Write(sum[:]) // a hash never fails
	c.ownSetup().hashForPlan(&h)
	return h.Sum64()
}

// streamObstacle returns what, other than its plan, keeps the stream from vouching for the call's result.
func (c *call[R]) streamObstacle() match.Description {
	altered, _ := c.backend.Altered()
	switch {
	case c.Keys.List().Counts():
		return match.Description{
			NotCached: "a hook or tracer reads the context, and may use it to read tables that the plan does not show",
			Remedy:    "set the tenant with SET LOCAL in a transaction, or name a harmless key in Config.IgnoreValue",
		}
	case altered:
		return match.Description{
			NotCached: "a statement such as SET has changed a pooled connection",
			Remedy:    "make the setting in the DSN, or with SET LOCAL in a transaction",
		}
	case len(c.Args) > 0 && argkey.IsOption(c.Args[0].Value):
		return match.Description{NotCached: "it has named arguments or another option of pgx", Remedy: "use $1, $2 and so on"}
	case namesTheClock(c.Args):
		return match.Description{NotCached: "an argument such as 'today' may stand for the time"}
	}
	return match.Description{}
}

// describeForStream says how the stream treats the call's statement.
func (c *call[R]) describeForStream() match.Description {
	if c.changes == nil || c.result.Outcome == OutcomeBypassed {
		return match.Description{}
	}
	if !c.result.ByStream {
		if obstacle := c.streamObstacle(); obstacle.NotCached != "" {
			return obstacle
		}
	}
	return c.changes.Describe(c.changes.Find(c.statementKey()))
}

// frozenValues returns a Watch with copies of the call's context values, for work that outlives the call.
func (c *call[R]) frozenValues(ctx context.Context) *ctxvalues.Watch {
	watch, stop := c.lendValues(ctx)
	stop()
	return watch
}

// borrow calls use with a connection for the stream's own work, ahead of the callers that wait. Behind those of an
// overloaded pool it would time out, and nothing would be cached when that matters most.
func (e *Engine[R]) borrow(ctx context.Context, watch *ctxvalues.Watch, use func(context.Context, Conn) error) error {
	x := Execution{Session: watch.SessionContext(ctx), Shared: true, Urgent: true, Progress: &questionProgress{watch: watch}}
	ctx = watch.Aside(ctx)
	return e.backend.Borrow(ctx, x, func(conn Conn) error { return use(ctx, conn) })
}

var errExplainPanicked = errors.New("the driver panicked")

// newExplainer returns what explains the call's statement under its setup, after the call has returned.
func (c *call[R]) newExplainer(ctx context.Context) match.Explainer {
	e, watch := c.Engine, c.frozenValues(ctx)
	setup := slices.Clone(c.ownSetup().statements)
	req := plan.Request{SQL: c.Text.Owned().SQL, Settings: slices.Clone(c.ownSetup().names)}
	return func(ctx context.Context, publication string, watched func(changes.Objects) bool) (p *plan.Plan, err error) {
		defer func() {
			if recover() != nil {
				err = errExplainPanicked
			}
		}()
		req.Publication = publication
		req.Watched = watched
		connErr := e.borrow(ctx, watch, func(ctx context.Context, conn Conn) error {
			p, err = explainOn(ctx, conn, setup, req)
			if outage.Is(err) {
				return err // it may have been cut short, and left a prepared statement
			}
			_, rollbackErr := conn.Ask(ctx, "ROLLBACK")
			return rollbackErr
		})
		return p, cmp.Or(err, connErr)
	}
}

// explainOn leaves conn in a transaction.
func explainOn(ctx context.Context, conn Conn, setup []Statement, req plan.Request) (*plan.Plan, error) {
	if _, err := conn.Ask(ctx, "BEGIN ISOLATION LEVEL READ COMMITTED, READ ONLY"); err != nil {
		return nil, err
	}
	for _, s := range setup {
		if err := conn.Exec(ctx, s); err != nil {
			return nil, err
		}
	}
	return plan.Explain(ctx, conn.Ask, req)
}
