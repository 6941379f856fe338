package main

import (
	"context"
	"errors"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// pgxTenantQuery finds a product only under the setting of the tenant that owns it. Its view stands for a row policy.
const (
	pgxTenants     = 200
	pgxSetTenant   = "SELECT set_config('app.tenant', $1, true)"
	pgxTenantQuery = "SELECT id, version, name FROM tenant_products WHERE id = $1"
)

var pgxTenantNames = func() (names [pgxTenants]string) {
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	return names
}()

type readFunc = func(ctx context.Context, id int64) (product, error)

// A native is a contender on a pgxpool.
type native struct {
	link  link
	front func(*pgxpool.Pool) (_ front, stop func(), _ error)
}

func pgxContenders(l link, kind readKind) (plain, batched, collapsed contender) {
	plain = contender{name: "pgxpool", native: &native{l, func(pool *pgxpool.Pool) (front, func(), error) {
		return front{read: kind.on(pool, false)}, func() {}, nil
	}}}
	batched = contender{name: "batch-loader", native: &native{l, kind.startLoader}}
	collapsed = contender{name: "sqlcollapse-pgx", native: &native{l, func(inner *pgxpool.Pool) (front, func(), error) {
		pool, err := pgxcollapse.New(inner, sqlcollapse.Config{ShareInTx: true})
		return front{read: kind.on(pool, kind.marked)}, pool.Close, err
	}}}
	return plain, batched, collapsed
}

func (n *native) connect(pg *postgres, conns int) (_ *client, err error) {
	config, err := pgxpool.ParseConfig(pg.config.ConnString())
	if err != nil {
		return nil, err
	}
	config.ConnConfig = pg.config.Copy()
	config.MaxConns = int32(conns)
	closeLink := func() error { return nil }
	if n.link.delay > 0 {
		r, err := startRelay(&config.ConnConfig.Config, n.link.delay)
		if err != nil {
			return nil, err
		}
		closeLink = r.close
	}
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, errors.Join(err, closeLink())
	}
	f, stop, err := n.front(pool)
	if err != nil {
		pool.Close()
		return nil, errors.Join(err, closeLink())
	}
	return &client{front: f, admin: pg.admin, close: func() error {
		stop()
		pool.Close()
		return closeLink()
	}}, nil
}

type pgxDB interface {
	QueryRow(context.Context, string, ...any) pgx.Row
	Begin(context.Context) (pgx.Tx, error)
}

// on returns the application's code, which is the same with and without pgxcollapse but for the mark.
func (k readKind) on(db pgxDB, mark bool) readFunc {
	return func(ctx context.Context, id int64) (p product, err error) {
		if mark {
			ctx = sqlcollapse.Allow(ctx)
		}
		if !k.inTx {
			err = db.QueryRow(ctx, pointQuery, id).Scan(&p.id, &p.version, &p.name)
			return p, err
		}
		err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, pgxSetTenant, pgxTenantNames[id%pgxTenants]); err != nil {
				return err
			}
			return tx.QueryRow(ctx, pgxTenantQuery, id).Scan(&p.id, &p.version, &p.name)
		})
		return p, err
	}
}

// A load is one call of the loader.
type load struct {
	id      int64
	product product
	done    chan error
}

// startLoader is the fastest that one would write by hand: a goroutine for each connection sends all the reads that
// wait in one pgx.Batch. No caller can leave it, and one read's error fails the whole batch.
func (k readKind) startLoader(pool *pgxpool.Pool) (front, func(), error) {
	const maxBatch = 64
	loads := make(chan *load, 1024)
	var running sync.WaitGroup
	for range defaultConns {
		running.Go(func() {
			for first := range loads {
				taken := []*load{first}
				for more := true; more && len(taken) < maxBatch; {
					select {
					case l, ok := <-loads:
						more = ok
						if ok {
							taken = append(taken, l)
						}
					default:
						more = false
					}
				}
				err := pool.SendBatch(context.Background(), k.batchOf(taken)).Close()
				for _, l := range taken {
					l.done <- err
				}
			}
		})
	}
	read := func(_ context.Context, id int64) (product, error) {
		l := &load{id: id, done: make(chan error, 1)}
		loads <- l
		err := <-l.done
		return l.product, err
	}
	return front{read: read}, func() { close(loads); running.Wait() }, nil
}

func (k readKind) batchOf(loads []*load) *pgx.Batch {
	b := new(pgx.Batch)
	for _, l := range loads {
		scan := func(row pgx.Row) error { return row.Scan(&l.product.id, &l.product.version, &l.product.name) }
		if !k.inTx {
			b.Queue(pointQuery, l.id).QueryRow(scan)
			continue
		}
		b.Queue("begin")
		b.Queue(pgxSetTenant, pgxTenantNames[l.id%pgxTenants])
		b.Queue(pgxTenantQuery, l.id).QueryRow(scan)
		b.Queue("commit")
	}
	return b
}
