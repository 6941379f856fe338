package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Renewal is a question that runs in the background. Its caller may wait for it.
type Renewal struct {
	catalog  *Catalog
	question *question // nil if there is nothing to wait for
	patience time.Duration
}

// Renew asks about t's names and the others in use, unless a question is running already.
func (c *Catalog) Renew(t *sqltext.Text, conn Conn) Renewal {
	_, _, keys := c.judge(t, RenewNow)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil && !c.lateLocked() && c.closing.Err() == nil {
		c.startRenewalLocked(keys, conn)
	}
	r := Renewal{catalog: c, question: c.running}
	if !c.lateLocked() {
		r.patience = c.patienceLocked(conn)
	}
	return r
}

func (c *Catalog) startRenewalLocked(keys []key, conn Conn) {
	c.wantLocked(keys)
	if len(c.wanted) == 0 {
		return
	}
	now := c.clock.Elapsed()
	for k, e := range c.entries {
		if len(c.wanted) < maxNames && now-e.askedAt > renewAfter/2 && now-time.Duration(e.usedAt.Load()) < inUseFor {
			c.wanted[k] = true
		}
	}
	c.startLocked(conn, true)
}

// WaitUntilSent waits briefly for the question to get its connection, and reports whether it has one or has ended.
func (r Renewal) WaitUntilSent(ctx context.Context) bool {
	if r.question == nil {
		return true
	}
	var tooLate <-chan time.Time
	if !r.catalog.IsLocal() {
		tooLate = time.After(r.catalog.BriefWait())
	}
	select {
	case <-r.question.sent:
		return true
	case <-r.question.done:
		return true
	case <-tooLate:
		return false
	case <-ctx.Done():
		return false
	}
}

// Wait is WaitUntilSent, and then waits for the server. It reports whether the question has ended.
func (r Renewal) Wait(ctx context.Context) (ended bool) {
	if r.question == nil {
		return true
	}
	if !r.WaitUntilSent(ctx) {
		return false
	}
	_, err := r.catalog.waitFor(ctx, r.question, true, r.patience)
	return err == nil
}

// Among thousands of schemas a question costs PostgreSQL seconds. A renewal then first asks for a checksum of the
// catalog, and takes the last renewal's answer if that has not changed.

// slowQuestion is the time above which the checksum is worth its own round trip.
const slowQuestion = 250 * time.Millisecond

// checksumQuestion sums the ids of the transactions that wrote the rows which postgres.sql reads. It leaves temporary
// tables out, since they come and go.
const checksumQuestion = `/* sqlcollapse asks whether the catalog has changed */
SELECT count(*)::text, sum(xmin::text::int8)::text FROM (
	SELECT xmin FROM pg_catalog.pg_class WHERE relpersistence <> 't' AND relkind IN ('r', 'p', 'v', 'm', 'f', 'S')
	UNION ALL SELECT xmin FROM pg_catalog.pg_rewrite
	UNION ALL SELECT xmin FROM pg_catalog.pg_policy
	UNION ALL SELECT xmin FROM pg_catalog.pg_proc
	UNION ALL SELECT xmin FROM pg_catalog.pg_inherits
	UNION ALL SELECT xmin FROM pg_catalog.pg_namespace
) written`

// lastRenewal is used only by the running question.
type lastRenewal struct {
	someWasSlow bool
	checksum    []string // taken before answer was
	answer      answer
}

// describeOrReuse returns a sorted answer for the keys of q.
func (c *Catalog) describeOrReuse(ctx context.Context, q *question, ask Ask, keys []key) (answer, error) {
	last := &c.lastRenewal
	if !q.renews || !last.someWasSlow || c.analyzer.Dialect() != sqltext.Postgres {
		a, err := c.server.describe(ctx, ask, keys, q.anySize)
		if err == nil && c.clock.Elapsed()-q.sentAt > slowQuestion {
			last.someWasSlow = true
		}
		a.sort()
		return a, err
	}
	rows, err := ask(ctx, checksumQuestion)
	if err != nil {
		return nil, err
	}
	checksum := slices.Concat(rows...)
	isNew := func(k key) bool { return last.answer[k] == nil }
	if slices.Equal(checksum, last.checksum) && !slices.ContainsFunc(keys, isNew) {
		return last.answer, nil
	}
	a, err := c.server.describe(ctx, ask, keys, q.anySize)
	a.sort()
	last.checksum = checksum
	last.answer = a
	return a, err
}
