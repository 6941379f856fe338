package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Write follows one call that writes, from before it is sent until it has ended. The call may be a statement, a
// batch, or the end of a transaction. This is the one way in which front ends tell the engine of writes.
type Write[R any] struct {
	engine  *Engine[R]
	tx      *Tx // nil outside a transaction
	pending *Uncommitted

	commits bool // one of its statements commits whatever came before
	endsTx  bool // one of them is a COMMIT or a ROLLBACK
}

// Uncommitted is what has been written on one connection since the last commit there.
type Uncommitted struct {
	tags          cache.Set
	changesSchema bool
}

// A TxStatus is what a front end knows of whether a connection is in a transaction.
type TxStatus uint8

const (
	TxUnknown TxStatus = iota // the engine goes by the statements that it has seen
	TxOpen
	TxNone
)

// BeginWrite comes before anything of the call is sent. tx is nil outside a transaction. End or EndTx must follow.
func (e *Engine[R]) BeginWrite(tx *Tx, pending *Uncommitted) Write[R] {
	e.Writes.Begin()
	return Write[R]{engine: e, tx: tx, pending: pending}
}

// Add comes before each of the call's statements that writes.
func (w *Write[R]) Add(ctx context.Context, t *sqltext.Text, args Args) {
	w.engine.TagWrite(ctx, w.tx, t, args, &w.pending.tags)
	if t.ChangesSchema {
		w.engine.noteSchemaChange(t, w.pending)
	}
	if t.Has(sqltext.SessionCommit) || w.engine.cfg.Dialect == sqltext.MySQL && t.Has(sqltext.SessionBegin) {
		w.commits = true
	}
	if t.Has(sqltext.SessionCommit, sqltext.SessionRollback) {
		w.endsTx = true
	}
}

// RowsOpen says that the call has returned rows. Outside a transaction it may have committed already, and its caller
// may read again before closing them.
func (w *Write[R]) RowsOpen() {
	if w.tx == nil {
		w.engine.schemaMayHaveChanged(w.pending)
		w.engine.MayHaveCommitted(&w.pending.tags)
	}
}

// End comes before the caller is told that the call has ended, well or not. It forgets the tags of all that may have
// been committed by now. err is an error that leaves the outcome open, if the front end can tell those from others.
func (w *Write[R]) End(ctx context.Context, failed bool, err error, status TxStatus) {
	w.engine.Writes.End()
	if w.tx != nil && w.endsTx {
		w.tx.endedByStatement = true // the statements that follow commit by themselves
		w.tx.endFailed = w.tx.endFailed || failed
	}
	stillInTx := status == TxOpen || status == TxUnknown && w.tx != nil && !w.tx.endedByStatement
	if stillInTx && !w.commits {
		if w.engine.cfg.Dialect == sqltext.MySQL { // which commits at DDL
			w.engine.schemaMayHaveChanged(w.pending)
		}
		return
	}
	// A COMMIT or ROLLBACK that failed may never have been sent. What it was to end can then still be committed later.
	var mayBeUncommitted []cache.Name
	mayChangeSchema := false
	if status != TxNone && (failed && w.commits || w.tx != nil && w.tx.endFailed) {
		mayBeUncommitted = w.pending.tags.Names()
		mayChangeSchema = w.pending.changesSchema
	}
	w.engine.committed(ctx, w.pending, err)
	w.pending.tags.Add(mayBeUncommitted...)
	w.pending.changesSchema = mayChangeSchema
}

// EndTx is End for the Commit or Rollback of a transaction that has written.
func (w *Write[R]) EndTx(ctx context.Context, commit bool, err error) {
	w.engine.Writes.End()
	// MySQL commits at DDL, and has tables that ignore a rollback.
	if commit || w.tx.lent || w.engine.cfg.Dialect == sqltext.MySQL {
		w.engine.committed(ctx, w.pending, err)
	} else {
		*w.pending = Uncommitted{}
	}
}

func (e *Engine[R]) committed(ctx context.Context, pending *Uncommitted, err error) {
	e.schemaMayHaveChanged(pending)
	pending.changesSchema = false
	e.Committed(ctx, &pending.tags, err)
}

// LendConn says that the application is given a connection, on which it can write and commit unseen until TakeBackConn.
// Those writes have the tags of ctx and of tx, which may be nil. again says that it has been given this one before.
func (e *Engine[R]) LendConn(ctx context.Context, tx *Tx, pending *Uncommitted, again bool) {
	e.TagWrite(ctx, tx, e.Texts.Lookup(""), nil, &pending.tags)
	if tx != nil {
		tx.lent = true
	}
	if !again {
		e.Writes.Unseen(1)
	}
}

// TakeBackConn follows LendConn, once all that the application wrote there has ended.
func (e *Engine[R]) TakeBackConn(ctx context.Context, pending *Uncommitted) {
	e.committed(ctx, pending, nil)
	e.Writes.Note()
	e.Writes.Unseen(-1)
}

// AddTags makes the tags of ctx hold for the rest of the transaction, as those of its own context do. It is for the
// context of a savepoint.
func (tx *Tx) AddTags(ctx context.Context) {
	added := marksOf(ctx).labels
	if added.badTags == "" && cache.Covers(tx.labels.tags, added.tags) {
		return
	}
	both := &labels{tags: slices.Clone(tx.labels.tags), badTags: cmp.Or(tx.labels.badTags, added.badTags)}
	for _, tag := range added.tags {
		if len(both.tags) == maxTags {
			both.badTags = tooManyTags
		} else if !slices.Contains(both.tags, tag) {
			both.tags = append(both.tags, tag)
		}
	}
	tx.labels = both
}
