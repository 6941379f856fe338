package transactions

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// addRolesAndSchemas gives each tenant a role, and a schema with its own notes.
func (s *site) addRolesAndSchemas() {
	each := func(statements string) {
		s.pg.Exec(fmt.Sprintf(`DO $$ DECLARE t text; BEGIN FOR i IN 0..%d LOOP t := 't' || i;
			EXECUTE format($f$%s$f$, t, '%s'); END LOOP; END $$`, tenants-1, statements, s.role))
	}
	each(`CREATE ROLE %2$s_%1$s ROLE %2$s; GRANT SELECT ON notes TO %2$s_%1$s;
		CREATE SCHEMA %1$s; CREATE TABLE %1$s.notes AS SELECT * FROM notes WHERE tenant = %1$L;
		GRANT USAGE ON SCHEMA %1$s TO %2$s; GRANT SELECT ON %1$s.notes TO %2$s`)
	s.Cleanup(func() { each(`REVOKE ALL ON notes FROM %2$s_%1$s; DROP ROLE %2$s_%1$s`) })
}

// Tenants run the same statements with no scope, down every path that a read can take.
func TestNoOtherTenantsRow(t *testing.T) {
	const goroutines, readsInTx = 40, 5
	reads := rig.Heavy(25_000, 2000) // at each of the four sites
	options := [][]sqlcollapse.Option{
		nil, {sqlcollapse.Relaxed()}, {sqlcollapse.MaxAge(time.Second)},
		{sqlcollapse.MaxAge(time.Millisecond), sqlcollapse.StaleWhileRevalidate(time.Hour)},
		{sqlcollapse.MaxAge(time.Millisecond), sqlcollapse.StaleIfError(time.Hour)},
	}
	const oversize = "SELECT tenant || repeat(' ', 5000), version FROM notes WHERE id = $1"

	eachSite(t, func(s *site) {
		s.addRolesAndSchemas()
		db, c := s.wrapped(sqlcollapse.Config{MaxResultBytes: 4000, MaxWaiters: 2, MaxOverflow: 2})
		var answered atomic.Int64
		transact := func(rng *rand.Rand) error {
			tenant := fmt.Sprint("t", min(rng.IntN(tenants), rng.IntN(tenants))/(1+rng.IntN(2)*20))
			ctx, cancel := context.WithCancel(s.Context())
			defer cancel()
			if rng.IntN(100) == 0 {
				defer time.AfterFunc(time.Duration(rng.IntN(5000))*time.Microsecond, cancel).Stop()
			}
			return inTx(ctx, db, func(tx *sql.Tx) (err error) {
				switch rng.IntN(4) {
				case 0:
					_, err = tx.ExecContext(ctx, setTenant, tenant)
				case 1:
					_, err = tx.ExecContext(ctx, "SET LOCAL app.tenant = "+tenant)
				case 2:
					_, err = tx.ExecContext(ctx, "SET LOCAL ROLE "+s.role+"_"+tenant)
				default:
					err = tx.QueryRowContext(ctx, "SELECT set_config('search_path', $1, true)", tenant).Scan(new(string))
				}
				for i := 0; i < readsInTx && err == nil; i++ {
					marked := sqlcollapse.Allow(ctx, options[rng.IntN(len(options))]...)
					if rng.IntN(30) == 0 {
						err = read(marked, tx, fmt.Sprintf("%-*s", 5000+len(tenant), tenant), oversize, 1)
					} else {
						err = read(marked, tx, tenant, note, 1)
					}
					if err == nil {
						answered.Add(1)
					}
				}
				return err
			})
		}
		crowd := rig.Go(s, goroutines, func(i int) error {
			for rng := rand.New(rand.NewPCG(uint64(i), 0)); answered.Load() < int64(reads); {
				if err := transact(rng); errors.Is(err, errWrongRow) {
					answered.Add(int64(reads))
					return err
				}
			}
			return nil
		})
		for kill := 1; kill <= 5; kill++ {
			rig.Await(s, "progress", true, func() bool { return answered.Load() >= int64(kill*reads/6) })
			s.pg.Exec("SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity WHERE usename = '" + s.role + "' LIMIT 2) p")
		}
		rig.Succeed(crowd)
		stats := c.Stats()
		if stats.Shared == 0 || stats.Stale == 0 || stats.BypassedBy[sqlcollapse.ReasonOversize] == 0 {
			s.Errorf("a path was not taken: %+v", stats)
		}

		// These transactions are all open at once, so that they meet every session.
		rig.Await(s, "connections in use", 0, func() int { return c.Stats().Pool.InUse })
		for range 10 {
			tx, err := db.BeginTx(sqlcollapse.Bypass(s.Context()), nil)
			s.must(err)
			defer tx.Rollback() //nolint:errcheck // nothing was written
			var left string
			s.must(tx.QueryRow("SELECT concat(current_setting('app.tenant', true), nullif(current_user, session_user), " +
				"substring(current_setting('search_path') FROM '^t.*'))").Scan(&left))
			if left != "" {
				s.Errorf("a session is left with %q", left)
			}
		}
	})
}
