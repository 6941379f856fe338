package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// The workloads that show what one feature costs, beside the same call without it.

// withQuery returns c under another name, with its text rewritten.
func (c contender) withQuery(suffix string, rewrite func(string) string) contender {
	c.name += suffix
	c.front = func(r repository) front {
		if connector, ok := sqlcollapse.ConnectorOf(r.db); ok {
			_ = connector.ForgetTags(context.Background(), "other") // so that there are records to look through
		}
		r.query = rewrite(r.query)
		return front{read: r.read}
	}
	return c
}

func longText(s size) workload {
	lengthen := func(query string) string { return query + strings.Repeat(" AND version >= 0", 11<<10/17) }
	short := ours.unmarked()
	long, longKept := short.withQuery("-11kb", lengthen), oursKept.withQuery("-11kb", lengthen)
	added := func(long, short contender) target {
		return target{
			name:   long.name + " − " + short.name + ", " + timePerCall.name,
			figure: excess(long, short, timePerCall), unit: timePerCall.unit, relation: atMost, limit: float64(2 * time.Microsecond),
		}
	}
	w := kept(s)
	w.name, w.title, w.onNull = "long-text", "a repeated statement of 11 KB, unmarked or kept, on the null driver", true
	w.contenders = []contender{short, long, oursKept, longKept, floor}
	w.targets = []target{added(long, short), added(longKept, oursKept)}
	return w
}

func tagged(s size) workload {
	inComment := oursKept.withQuery("-comment", func(query string) string {
		return query + " /* sqlcollapse tag=product:$1 tag=products tag=shop */"
	})
	inContext := oursKept.withQuery("-context", func(query string) string { return query })
	request := sqlcollapse.WithTags(context.Background(), "tenant:7", "products", "shop")
	inContext.mark = func(context.Context) context.Context { return oursKept.mark(request) }

	w := kept(s)
	w.name, w.title, w.onNull = "tagged", "a kept result with three tags, on the null driver", true
	w.contenders, w.base = []contender{oursKept, inComment, inContext}, oursKept.name
	w.targets = []target{
		compared(inComment, oursKept, timePerCall, atMost, 1.25),
		compared(inContext, oursKept, timePerCall, atMost, 1.25),
	}
	return w
}

func openWith(cfg sqlcollapse.Config) func(driver.Connector, int) (*sql.DB, error) {
	return func(inner driver.Connector, conns int) (*sql.DB, error) {
		cfg.Dialect, cfg.Pool.MaxOpen = sqlcollapse.DialectPostgres, conns // the dialect is for the null driver
		c, err := sqlcollapse.NewConnector(inner, cfg)
		if err != nil {
			return nil, err
		}
		return openUnlimited(c, conns)
	}
}

func busy(s size) workload {
	const clients = 256
	all := contender{name: "sqlcollapse-all", open: openWith(sqlcollapse.Config{Mode: sqlcollapse.ModeAll})}
	return workload{
		name:       "busy",
		title:      fmt.Sprintf("%d clients that each read keys of their own from PostgreSQL, in ModeAll", clients),
		rounds:     21,
		contenders: []contender{bare, all},
		metrics:    []metric{throughput, allocsPerCall, executionsPerRead},
		base:       bare.name,
		targets:    []target{compared(all, bare, throughput, atLeast, 0.9)},
		query:      pointQuery,
		prepare: func(c *client) turn {
			steps := c.ownKeys(clients)
			return func() (sample, error) {
				watch := c.stopwatch()
				calls, err := loop(s.time(200*time.Millisecond), steps)
				return watch.stop(calls), err
			}
		},
	}
}

func transaction(s size) workload {
	const reads = 20
	inTx := contender{name: ours.name, open: openWith(sqlcollapse.Config{ShareInTx: true}), mark: allow()}
	return workload{
		name:       "transaction",
		title:      fmt.Sprintf("a tenant's transaction with %d point reads that nobody shares", reads),
		rounds:     serialRounds,
		contenders: []contender{bare, inTx},
		metrics:    costMetrics,
		base:       bare.name,
		targets:    []target{compared(inTx, bare, timePerCall, atMost, 1.15)},
		prepare: func(c *client) turn {
			var tx *sql.Tx
			var ctx context.Context
			c.read = func(_ context.Context, id int64) (p product, err error) {
				err = tx.QueryRowContext(ctx, pointQuery, id).Scan(&p.id, &p.version, &p.name)
				return p, err
			}
			read := eachKey(s, c.get)
			return c.repeat(s, func() (err error) {
				ctx = c.mark(context.Background())
				if tx, err = c.db.BeginTx(ctx, nil); err != nil {
					return err
				}
				_, err = tx.ExecContext(ctx, "select set_config('app.tenant', $1, true)", "7")
				for i := 0; i < reads && err == nil; i++ {
					err = read()
				}
				return errors.Join(err, tx.Commit())
			})
		},
	}
}
