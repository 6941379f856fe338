package main

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/pprof"
	"sync/atomic"
	"time"
)

// A workload is one kind of load, the contenders that bear it, and what sqlcollapse must achieve under it.
type workload struct {
	name, title string
	rounds      int
	contenders  []contender
	metrics     []metric // the first is compared and charted
	base        string   // the contender that the others are compared with
	targets     []target

	query  string
	conns  int              // zero means defaultConns
	onNull bool             // all run on the null driver, and not only the floor
	blocks bool             // the null driver takes as long as slowQuery
	rows   [][]driver.Value // what the null driver returns; nil means the product asked for

	streams       bool   // it needs the throwaway server, for slots, roles and databases
	before, after string // SQL to run around it, if any

	// prepare is called once for each contender.
	prepare func(*client) turn
}

// A turn puts one contender under load once, and checks every answer. It takes no context, because
// database/sql spends a goroutine on one that can be cancelled, and only some workloads want that measured.
type turn func() (sample, error)

// A client is a contender that has been set up for a workload.
type client struct {
	front
	db         *sql.DB
	admin      *sql.DB // a bare handle for checks; nil on the null driver
	close      func() error
	mark       func(context.Context) context.Context
	index      int          // among the workload's contenders
	executions atomic.Int64 // reads that reached pgx or the null driver
	note       string       // a remark to print under the table
	follows    bool         // it has a change stream
	play       turn         // for a contender that brings its own load
}

// A size shrinks the workloads for -quick.
type size struct{ divisor int }

var fullSize, tinySize = size{1}, size{50}

func (s size) count(n int) int                    { return max(1, n/s.divisor) }
func (s size) time(d time.Duration) time.Duration { return d / time.Duration(s.divisor) }

// allWorkloads ends with the largest crowds: the runtime never frees a goroutine's descriptor, and each
// later collection would have to visit them all.
func allWorkloads(s size) []workload {
	return []workload{
		stampede(s),
		unmarked(s),
		lone(s),
		nullRepeated(s),
		nullNew(s),
		waiter(s),
		replay(s),
		kept(s),
		tagged(s),
		longText(s),
		transaction(s),
		busy(s),
		zipf(s),
		steadyWrites(s),
		constantWrites(s),
		distinct(s),
		pgxDistinct(s, loopback, plainRead, 1.5),
		pgxDistinct(s, delayed, plainRead, 6),
		pgxDistinct(s, loopback, tenantRead, 2.5),
		pgxDistinct(s, delayed, tenantRead, 15),
		pgxLone(s, loopback, tenantRead, 1.3),
		pgxLone(s, delayed, tenantRead, 3),
		pgxLone(s, loopback, plainRead, 0.87),
		pgxLone(s, delayed, plainRead, 0.97),
		pgxLone(s, loopback, unmarkedRead, 0.95),
		pgxLone(s, delayed, unmarkedRead, 0.98),
		streamHit(s),
		streamDistinct(s),
		streamLag(s),
		feeds(s),
		overloadBurst.workload(s),
		overloadSteady.workload(s),
		overloadQuick.workload(s),
		overloadShared.workload(s),
		largeStampede(s, 10, 15),
		largeStampede(s, 100, 5),
	}
}

// slowEvery is how often a slow contender has a turn.
const slowEvery = 10

// measure runs w's rounds, after one that dials, prepares and fills the caches.
func measure(ctx context.Context, w workload, pg *postgres) (r *result, err error) {
	if w.before != "" {
		if _, err := pg.admin.Exec(w.before); err != nil {
			return nil, err
		}
		defer func() {
			_, afterErr := pg.admin.Exec(w.after)
			err = errors.Join(err, afterErr)
		}()
	}
	clients, turns := make([]*client, len(w.contenders)), make([]turn, len(w.contenders))
	for i, c := range w.contenders {
		if clients[i], err = w.connect(c, pg); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		defer func() { err = errors.Join(err, clients[i].close()) }()
		clients[i].index = i
		turns[i] = w.prepare(clients[i])
	}

	r = &result{workload: w}
	order := rand.New(rand.NewPCG(1, 1))
	for n := -1; n < w.rounds; n++ {
		samples := round{}
		for _, i := range order.Perm(len(turns)) {
			c := w.contenders[i]
			if c.slow && n > 0 && n%slowEvery != 0 {
				continue
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			pprof.Do(ctx, pprof.Labels("workload", w.name, "contender", c.name), func(context.Context) {
				samples[c.name], err = turns[i]()
			})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			if c.null { // it stands for no database
				delete(samples[c.name], executions)
				delete(samples[c.name], executionsPerRead)
			}
		}
		if n >= 0 {
			r.samples = append(r.samples, samples)
		}
	}
	for i, c := range clients {
		if c.note != "" {
			r.notes = append(r.notes, w.contenders[i].name+": "+c.note)
		}
	}
	return r, nil
}

func (w workload) connect(c contender, pg *postgres) (_ *client, err error) {
	conns := cmp.Or(w.conns, defaultConns)
	if c.native != nil {
		return c.native.connect(pg, conns)
	}
	if c.connect != nil {
		return c.connect(w, pg)
	}
	cl := &client{mark: c.mark}
	var inner driver.Connector
	if w.onNull || c.null {
		null := &nullDB{executions: &cl.executions, rows: w.rows}
		if w.blocks && w.onNull {
			null.wait = slowTime
		} else if w.blocks {
			null.wait = pg.slowTime
		}
		inner = null
	} else {
		inner = pg.connector(&cl.executions)
		cl.admin = pg.admin
	}

	if cl.db, err = c.open(inner, conns); err != nil {
		return nil, err
	}
	cl.close = cl.db.Close
	if cl.mark == nil {
		cl.mark = func(ctx context.Context) context.Context { return ctx }
	}
	r := repository{cl.db, w.query, cl.mark}
	cl.front = front{read: r.read, transact: transactOnSQL(cl.db)}
	if c.front != nil {
		cl.front = c.front(r)
	}
	return cl, nil
}
