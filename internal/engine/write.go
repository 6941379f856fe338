package engine

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Write follows one call that writes, from before it is sent until it has ended. The call may be a statement, a
// batch, or the end of a transaction. This is the one way in which front ends tell the engine of writes.
type Write[R any] struct {
	engine  *Engine[R]
	tx      *Tx // nil outside a transaction
	pending *Uncommitted

	own          []cache.Name // the tags of its own statements
	schemaChange sqltext.SchemaChange
	endsTx       bool // one of its statements is a COMMIT or a ROLLBACK, or commits as they do

	watched *watchedWrite // nil unless somebody listens to writes
}

// Uncommitted is what has been written on one connection, and is not known to have been committed or rolled back.
type Uncommitted struct {
	tags         cache.Set
	schemaChange sqltext.SchemaChange
	checked      check.Pending
}

// A TxStatus is what a front end knows of whether a connection is in a transaction.
type TxStatus uint8

const (
	TxUnknown TxStatus = iota // the engine goes by the statements that it has seen
	TxOpen                    // the server has said so, or a statement may have begun one
	TxNone                    // the server has said so
)

// BeginWrite comes before anything of the call is sent. tx is nil outside a transaction. End or EndTx must follow.
func (e *Engine[R]) BeginWrite(tx *Tx, pending *Uncommitted) Write[R] {
	e.Writes.Begin()
	return Write[R]{engine: e, tx: tx, pending: pending, watched: e.watchWrite()}
}

// Add comes before each of the call's statements that writes.
func (w *Write[R]) Add(ctx context.Context, t *sqltext.Text, args Args) {
	e := w.engine
	tags := e.tagsOfWrite(ctx, w.tx, t, args)
	e.addPending(w.pending, tags)
	e.noteWrite(ctx, w.tx, w.pending, t)
	w.own = append(w.own, tags...)
	if t.Has(sqltext.SessionCommitPrepared) {
		w.CommitsUnknownWrites()
	}
	w.watched.add(ctx, w.tx, t)
	if t.SchemaChange != sqltext.ChangesNoSchema {
		w.schemaChange = max(w.schemaChange, t.SchemaChange)
		e.noteSchemaChange(t, w.pending)
	}
	if t.Has(sqltext.SessionCommit, sqltext.SessionRollback) || e.cfg.Dialect == sqltext.MySQL && t.Has(sqltext.SessionBegin) {
		w.endsTx = true
	}
}

// CommitsUnknownWrites says that the call commits a transaction which was not followed here, and may have any tags.
func (w *Write[R]) CommitsUnknownWrites() {
	if w.engine.seen.tagged.Load() {
		w.engine.addPending(w.pending, []cache.Name{cache.Everything})
		w.own = append(w.own, cache.Everything)
	}
}

// RowsOpen says that the call has returned rows. Outside a transaction it may have committed already, and its caller
// may read again before closing them. The fleet is told only by End.
func (w *Write[R]) RowsOpen() {
	if w.tx != nil {
		return
	}
	w.engine.Writes.Note()
	w.engine.schemaMayHaveChanged(w.schemaChange)
	if len(w.own) > 0 {
		w.engine.cache.Forget(w.own...)
	}
}

// End comes before the caller is told that the call has ended, well or not. lostErr is its error, unless the front end
// knows that the server has answered.
//
// It forgets the tags of all that may have been committed by now, and keeps those of all that may be committed later.
// Once a transaction has been begun or ended by a statement, that can be both: "COMMIT; UPDATE …; BEGIN" is one call,
// and a COMMIT that failed may never have been sent.
func (w *Write[R]) End(ctx context.Context, failed bool, lostErr error, status TxStatus) {
	e := w.engine
	e.Writes.End()
	defer w.watched.end(ctx) // a listener may read, so the tags are forgotten first
	if w.tx != nil && w.endsTx {
		w.tx.endedByStatement = true
	}
	switch {
	case status == TxNone || status == TxUnknown && w.tx == nil:
		e.committed(ctx, w.pending, lostErr)
	case w.endsTx && failed:
		e.mayHaveCommitted(ctx, w.pending.tags.Names(), w.pending.schemaChange, lostErr)
	case w.endsTx:
		e.committed(ctx, w.pending, lostErr)
		e.addPending(w.pending, w.own)
		w.pending.schemaChange = w.schemaChange
	case w.tx == nil || w.tx.endedByStatement:
		e.mayHaveCommitted(ctx, w.own, w.schemaChange, lostErr)
	case w.schemaChange != sqltext.ChangesNoSchema && e.cfg.Dialect == sqltext.MySQL: // which commits at DDL
		e.mayHaveCommitted(ctx, w.pending.tags.Names(), w.pending.schemaChange, lostErr)
	}
}

// EndTx is End for the Commit or Rollback of a transaction that has written.
func (w *Write[R]) EndTx(ctx context.Context, commit bool, err error) {
	w.engine.Writes.End()
	// MySQL commits at DDL, and has tables that ignore a rollback.
	if commit || w.tx.lent || w.engine.cfg.Dialect == sqltext.MySQL {
		w.engine.committed(ctx, w.pending, err)
	} else {
		w.engine.checker.Ended(&w.pending.checked)
		*w.pending = Uncommitted{}
	}
}

// committed forgets what is pending, and empties that.
func (e *Engine[R]) committed(ctx context.Context, pending *Uncommitted, err error) {
	tags, schemaChange := pending.tags.Take(), pending.schemaChange
	pending.schemaChange = sqltext.ChangesNoSchema
	e.mayHaveCommitted(ctx, tags, schemaChange, err)
	e.checker.Ended(&pending.checked)
}

func (e *Engine[R]) addPending(pending *Uncommitted, tags []cache.Name) {
	pending.tags.Add(tags...)
	e.checker.WillForget(&pending.checked, tags)
}

// mayHaveCommitted forgets tags. err is the error of the write or the commit, which may take effect all the same.
func (e *Engine[R]) mayHaveCommitted(ctx context.Context, tags []cache.Name, schemaChange sqltext.SchemaChange, err error) {
	e.schemaMayHaveChanged(schemaChange)
	if len(tags) == 0 {
		return
	}
	if outage.MayYetCommit(err) {
		e.unsettled.add(tags)
	}
	_ = e.forget(context.WithoutCancel(ctx), tags...) // a write never fails because of the fleet
}

// LendConn says that the application is given a connection, on which it can write and commit unseen until TakeBackConn.
// Those writes have the tags of ctx and of tx, which may be nil. again says that it has been given this one before.
func (e *Engine[R]) LendConn(ctx context.Context, tx *Tx, pending *Uncommitted, again bool) {
	e.addPending(pending, e.tagsOfWrite(ctx, tx, e.Texts.Lookup(""), nil))
	if tx != nil {
		tx.lent = true
	}
	if !again {
		e.Writes.Unseen(1)
	}
}

// TakeBackConn follows LendConn, once all that the application wrote there has ended. lostErr is nil unless the
// connection has been lost, so that its last write may yet commit.
func (e *Engine[R]) TakeBackConn(ctx context.Context, pending *Uncommitted, lostErr error) {
	e.committed(ctx, pending, lostErr)
	e.Writes.Note()
	e.Writes.Unseen(-1)
}

// AddTags makes the tags of ctx hold for the rest of the transaction, as those of its own context do. It is for the
// context of a savepoint.
func (tx *Tx) AddTags(ctx context.Context) {
	list := tagList{names: tx.labels.tags, count: tx.labels.tagCount, bad: tx.labels.badTags}
	list.addLabels(marksOf(ctx).labels)
	if list.count > maxTags {
		list = tagList{bad: tooManyTags}
	}
	tx.labels = &labels{tags: list.names, tagCount: list.count, badTags: list.bad}
}
