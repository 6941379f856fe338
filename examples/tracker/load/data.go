// Package load fills the tracker's database, sends it a seeded trace of requests, and checks every answer. None of
// it is needed to use sqlcollapse.
package load

import (
	"context"
	"database/sql"
	"fmt"
	"math"
)

const (
	// Tenants is how many there are. The nth gets traffic and data in proportion to 1/n^1.1.
	Tenants = 200
	skew    = 1.1

	// idsPerTenant spaces the ids of users, projects and issues: those of tenant 7 start at 7,000,000.
	idsPerTenant = 1_000_000
)

type tenant struct {
	id                              int64
	share                           float64 // of all traffic
	users, projects, issues, events int
}

func (t *tenant) rowID(n int) int64 { return t.id*idsPerTenant + int64(n) }

var tenants = func() (all [Tenants]tenant) {
	var total float64
	for i := range all {
		total += math.Pow(float64(i+1), -skew)
	}
	for i := range all {
		share := math.Pow(float64(i+1), -skew) / total
		all[i] = tenant{
			id:       int64(i + 1),
			share:    share,
			users:    10 + int(share*3_000),
			projects: 3 + int(share*200),
			issues:   100 + int(share*50_000),
			events:   100 + int(share*100_000),
		}
	}
	return all
}()

const fill = `
SELECT setseed(0.5);
INSERT INTO flags SELECT 'feature-' || n, n % 2 = 0 FROM generate_series(1, 8) n;
INSERT INTO settings SELECT id, 'light' FROM sizes;
INSERT INTO users SELECT first + n, id, 'user ' || n FROM sizes, generate_series(0, users - 1) n;
INSERT INTO sessions SELECT 'token-' || id, tenant_id, id FROM users;
INSERT INTO projects SELECT first + n, id, 'project ' || n FROM sizes, generate_series(0, projects - 1) n;
INSERT INTO issues
	SELECT first + n, id, first + n % projects, first + floor(random() * users), 'Something is wrong with part ' || n, 'open'
	FROM sizes, generate_series(0, issues - 1) n;
INSERT INTO events (tenant_id, user_id, kind, created_at)
	SELECT id, first + floor(random() * users), (ARRAY['opened', 'commented', 'moved', 'closed'])[1 + n % 4],
		now() - random() * interval '30 days' AS at
	FROM sizes, generate_series(1, events) n ORDER BY at;
INSERT INTO invoices (tenant_id, month, cents)
	SELECT id, to_char(now() - n * interval '1 month', 'YYYY-MM'), 800 * users FROM sizes, generate_series(1, 24) n;
`

// Fill puts the same rows in the service's empty tables every time. db must connect as their owner.
func Fill(ctx context.Context, db *sql.DB) error {
	sizes := "CREATE TEMP TABLE sizes (id, first, users, projects, issues, events) AS VALUES "
	for i, t := range tenants {
		if i > 0 {
			sizes += ", "
		}
		sizes += fmt.Sprintf("(%d, %d, %d, %d, %d, %d)", t.id, t.rowID(0), t.users, t.projects, t.issues, t.events)
	}
	if _, err := db.ExecContext(ctx, sizes+";"+fill); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "VACUUM ANALYZE")
	return err
}
