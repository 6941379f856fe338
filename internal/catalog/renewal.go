package catalog

import (
	"context"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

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

// describeOrReuse answers for the keys of q.
func (c *Catalog) describeOrReuse(ctx context.Context, q *question, ask Ask, keys []key) (answer, error) {
	last := &c.lastRenewal
	if !q.renews || !last.someWasSlow || c.analyzer.Dialect() != sqltext.Postgres {
		a, err := c.server.describe(ctx, ask, keys)
		if err == nil && c.clock.Elapsed()-q.sentAt > slowQuestion {
			last.someWasSlow = true
		}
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
	a, err := c.server.describe(ctx, ask, keys)
	last.checksum = checksum
	last.answer = a
	return a, err
}
