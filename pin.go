package sqlcollapse

import (
	"context"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// A pin is the use of one real connection, by a virtual connection or by a flight. It can be opened again once it
// has been closed.
type pin struct {
	connector *Connector
	caller    connpool.Caller
	lease     connpool.Lease
	session   context.Context // that the connection was dialled or reset with
	stmts     []realStmt      // in use during this lease

	forFlight bool // it is a stand-in's
	brief     bool // it ends with its statement or transaction, not when database/sql takes the conn back
	inTx      bool
	wrote     bool
	raw       bool // the connection was given to RawConn
}

func (p *pin) conn() *connpool.Conn { return p.lease.Conn() }

// A purpose is what a lease is first used for.
type purpose uint8

const (
	toSend    purpose = iota
	toPrepare         // a statement, which may be bound to the session
	toBegin           // a transaction that was held back, whose reads may be shared
)

// open leases a connection and runs op on it. The lease is held afterwards, unless noConn is set or op has had all its
// tries and failed.
//
// A call that runs alone gets one try at op, since database/sql knows best whether it may be sent again. A shared
// one is sent again here, once for all its waiters, and so is a BEGIN that database/sql takes to have succeeded.
func (p *pin) open(ctx context.Context, x engine.Execution, why purpose, op func(*pin) error) (noConn bool, err error) {
	pool, forMany := p.connector.pool, x.Shared || why == toBegin
	p.lease, err = pool.Reserve(ctx, connpool.Request{Caller: p.caller, Shared: forMany, NoWait: x.NoWait})
	if err == connpool.ErrNoneFree {
		return true, engine.ErrAgain
	}
	if err != nil {
		return true, err
	}
	if p.session = x.Session; x.Progress != nil {
		x.Progress.Connecting(p.lease.HasIdle())
	}
	if forMany {
		return p.tryForMany(ctx, x, op)
	}

	defer func() {
		if p.conn() == nil {
			p.close(true)
		}
	}()
	if err := p.lease.Ready(x.Session, why == toPrepare); err != nil {
		return true, err
	}
	if x.Progress != nil {
		_ = x.Progress.Sending() // only a shared execution is ever stopped
	}
	if err = op(p); badConn(err) && ctx.Err() == nil {
		pool.Doubt()
	}
	return false, err
}

func (p *pin) tryForMany(ctx context.Context, x engine.Execution, op func(*pin) error) (noConn bool, err error) {
	if p.forFlight {
		p.lease.RevokeIfHung(ctx)
	}
	returned := false
	defer p.discardUnless(&returned)
	for {
		err = p.lease.Ready(x.Session, false)
		if noConn = err != nil; !noConn {
			err = p.try(ctx, x, op)
		}
		broken := err == engine.ErrWrongSession
		if badConn(err) {
			p.shelveStmts()
			if broken = true; ctx.Err() != nil {
				err = ctx.Err() // pgx answers so on a sound connection
			} else if p.lease.Retry() {
				continue
			} else {
				noConn, err = true, spentError{err}
			}
		}
		if err != nil {
			p.close(broken)
		}
		returned = true
		return noConn, err
	}
}

func (p *pin) try(ctx context.Context, x engine.Execution, op func(*pin) error) error {
	if x.Shared && p.conn().Session.InTransaction() {
		return engine.ErrAgain
	}
	if err := x.Progress.Sending(); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return op(p)
}

// discardUnless is deferred around driver code whose panic must not cost the pool a place.
func (p *pin) discardUnless(returned *bool) {
	if !*returned {
		p.stmts = nil
		p.lease.DiscardAfterPanic()
	}
}

// close ends the lease. It reports whether the connection was sound.
func (p *pin) close(broken bool) (valid bool) {
	p.shelveStmts()
	if p.raw {
		dataOf(p.conn()).types = sqlrows.ConnCache{} // it may have been given new types
		p.connector.engine.Committed(context.Background(), &dataOf(p.conn()).tagged, nil)
	}
	if broken {
		p.lease.Discard()
	} else {
		valid = p.lease.Release()
	}
	writes := &p.connector.engine.Writes
	if p.wrote {
		writes.Note() // closing a statement or the connection can be what commits
	}
	if p.raw {
		writes.Unseen(-1)
	}
	p.session, p.inTx, p.wrote, p.raw = nil, false, false, false
	return valid
}

func (p *pin) lendRaw() driver.Conn {
	if !p.raw {
		p.raw, p.wrote, p.brief = true, true, false
		p.connector.engine.Writes.Unseen(1)
		p.conn().Session.Wrote()
	}
	return p.conn().Inner
}
