package engine

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// alone runs the call as the bare driver would. Its event already has the reason.
func (c *call[R]) alone(ctx context.Context) (R, error) {
	c.result.Outcome = OutcomeBypassed
	rows, _, err := c.executeAlone(ctx)
	return rows, err
}

func (c *call[R]) executeAlone(ctx context.Context) (rows R, noConn bool, err error) {
	if c.Tx != nil && TxCause(c.result.Detail) != CauseNotEnabled { // with ShareInTx it would not have run alone
		c.Tx.BeforeStatement(c.Text)
	}
	return c.Query.Execute(ctx, Execution{ErrorFirst: c.fresh.windows[StaleIfError] > 0})
}

// aloneAfterAll is alone for a call that has a key but that no flight can answer. StaleIfError still covers it.
// One that could not wait needs a place under MaxOverflow, which it holds until its rows close.
func (c *call[R]) aloneAfterAll(ctx context.Context, reason Reason) (rows R, err error) {
	c.ranAlone(reason)
	var places *atomic.Int64
	if reason == ReasonMaxWaiters || reason == ReasonMaxWait {
		places = &c.overflow
		defer places.Add(-1)
		if places.Add(1) > int64(c.cfg.MaxOverflow) {
			c.result.Outcome = OutcomeRefused
			return c.failed(ctx, ErrOverloaded, false)
		}
	}
	rows, noConn, err := c.executeAlone(ctx)
	if err != nil && c.Tx != nil {
		return rows, err // it has ended the transaction, which no cached result can mend
	} else if err != nil {
		return c.failed(ctx, err, noConn)
	}
	if places != nil {
		places.Add(1)
		rows = c.Query.AfterClose(rows, func() { places.Add(-1) })
	}
	return rows, nil
}

const (
	keysExpireAfter = 120 * time.Second
	maxExpiringKeys = 4096
)

// expiringKeys lists, for a while, the keys whose calls run alone at once. Each would otherwise wait for a flight,
// only to find out again that it cannot be shared.
type expiringKeys struct {
	some  atomic.Bool
	mu    sync.RWMutex
	until map[flight.Key]time.Duration
}

func (o *expiringKeys) add(key flight.Key, c *clock.Clock) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.until == nil || len(o.until) >= maxExpiringKeys {
		o.until = make(map[flight.Key]time.Duration)
	}
	o.until[key] = c.Elapsed() + keysExpireAfter
	o.some.Store(true)
}

func (o *expiringKeys) has(key *flight.Key, c *clock.Clock) bool {
	if !o.some.Load() {
		return false
	}
	o.mu.RLock()
	defer o.mu.RUnlock()
	until, ok := o.until[*key]
	return ok && c.Elapsed() < until
}
