package differential

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
)

// The steps that need more than one goroutine.

// A crowd is reads that are made at once. Nothing is written meanwhile, so their order cannot change their rows.
type crowd struct {
	readers  []reader
	fullPool bool // they come while every connection is busy
}

type reader struct {
	in txName
	call
	setup *call // if set, it begins a transaction of its own, and sends this first
}

func (c crowd) String() string {
	text := fmt.Sprintf("at once, with the pool full %t:", c.fullPool)
	for _, r := range c.readers {
		if r.setup != nil {
			text += fmt.Sprintf("\n\tnew transaction: %q %v; %v", r.setup.sql, r.setup.args(0), r.call)
		} else {
			text += fmt.Sprintf("\n\t%v: %v", r.in, r.call)
		}
	}
	return text
}

// gathering bounds the waits that make sharing likely. No outcome depends on them.
const gathering = 50 * time.Millisecond

func (c crowd) play(p *player) string {
	gate := p.newGate()
	open := func() {}
	var running sync.WaitGroup
	if p.wrapper != nil {
		open = p.pg.Shut(gate)
		if c.fullPool {
			p.fillPool(gate, &running)
		}
	}

	before := p.executionsLessAcquisitions()
	outcomes := make([]string, len(c.readers))
	var finished atomic.Int64
	for i, r := range c.readers {
		running.Go(func() {
			outcomes[i] = r.read(p, gate)
			if c.fullPool && r.in == onPool {
				// Reads are pipelined only once their statement is known to be quick.
				r.id += 3
				outcomes[i] += "; " + r.read(p, gate)
				r.id = 1 + i%3
				outcomes[i] += "; " + r.read(p, gate)
			}
			finished.Add(1)
		})
	}
	if p.wrapper != nil {
		soon(gathering, func() bool { return p.stats().Waiters+int(finished.Load()) >= len(c.readers) })
	}
	open()
	running.Wait()
	p.coverage.pipelined += max(0, p.executionsLessAcquisitions()-before)
	return "\n\t" + strings.Join(outcomes, "\n\t")
}

// fillPool keeps the free connections busy until the gate opens.
func (p *player) fillPool(gate int, running *sync.WaitGroup) {
	for range p.Conns {
		running.Go(func() {
			p.send(context.Background(), onPool, call{statement: readAtGate, id: 1, method: byQuery, mark: bypassed, tenant: "a"}, gate)
		})
	}
	soon(gathering, func() bool { return p.stats().Pool.InUse == p.Conns })
}

// executionsLessAcquisitions rises when several reads are sent on one connection of a pgxpool.
func (p *player) executionsLessAcquisitions() int64 {
	if p.acquired == nil {
		return 0
	}
	return p.stats().Executions - p.acquired()
}

func (r reader) read(p *player, gate int) string {
	if p.sender(r.in) == nil {
		return skipped
	}
	var o outcome
	if r.setup == nil {
		o = p.send(context.Background(), r.in, r.call, gate)
	} else {
		o = r.readInNewTransaction(p, gate)
	}
	if mayGetAnothersRows(r.call) {
		return "not compared"
	}
	return o.String()
}

func (r reader) readInNewTransaction(p *player, gate int) outcome {
	ctx := context.WithValue(context.Background(), tenantKey{}, r.tenant)
	tx, err := p.pool.begin(ctx, txOptions{})
	if err != nil {
		return outcome{err: err}
	}
	setup := tx.send(ctx, r.setup.method, r.setup.sql, r.setup.args(0))
	marked, query := r.marked(ctx, nil)
	read := tx.send(marked, r.method, query, r.args(gate))
	return firstError(setup, read, outcome{read.result, tx.commit(ctx)})
}

// An interrupt ends a call's context while the server holds its statement at a gate. A transaction then tries to
// write and to commit. The others end too, since only an idle server shows that the statement's locks are gone.
type interrupt struct {
	in txName
	call
	by interrupter
}

type interrupter string

const (
	byCancel         interrupter = "cancel"
	byDeadline       interrupter = "its deadline"
	byTracerDeadline interrupter = "the tracer's deadline"
)

func (i interrupt) String() string {
	return fmt.Sprintf("%v: %v, interrupted by %s", i.in, i.call, i.by)
}

func (i interrupt) play(p *player) string {
	if p.sender(i.in) == nil {
		return skipped
	}
	result, interrupted := i.sendAndInterrupt(p)
	if !interrupted {
		return result.String()
	}
	text := result.String()
	if i.in != onPool {
		write := p.send(context.Background(), i.in, call{statement: writeNote, id: 1, method: byExec, tagsIn: inComment}, 0)
		text += fmt.Sprintf(", then a write: %s, then Commit: %s", anyError(write), anyError(outcome{err: p.end(i.in, true)}))
	}
	return text + "; " + p.commitAll()
}

func (i interrupt) sendAndInterrupt(p *player) (result outcome, interrupted bool) {
	trigger, fire := context.WithCancel(context.Background())
	defer fire()
	ctx := trigger
	cause := context.DeadlineExceeded
	switch i.by {
	case byCancel:
		cause = context.Canceled
	case byDeadline:
		ctx = expireWith(context.Background(), trigger)
	case byTracerDeadline:
		ctx = context.Background()
		p.tracer.deadline.Store(&trigger)
		defer p.tracer.deadline.Store(nil)
	}

	gate := p.newGate()
	open := p.pg.Shut(gate)
	var returned atomic.Bool
	caller := rig.Go(p.t, 1, func(int) outcome {
		defer returned.Store(true)
		return p.send(ctx, i.in, i.call, gate)
	})
	soon(rig.Patience, func() bool { return returned.Load() || p.atGate(gate) > 0 })
	interrupted = !returned.Load()
	fire()
	soon(rig.Patience/10, returned.Load) // a call that ignores its context gets its rows after this
	open()
	return contextError(caller.Wait()[0], cause), interrupted
}
