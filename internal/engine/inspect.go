package engine

import (
	"context"
	"errors"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// An Inspection is what the debug page needs to know of a handle, besides its events and Stats.
type Inspection struct {
	Analyzer *sqltext.Analyzer
	HasFleet bool

	// Ask sends a question of our own on any connection. It must follow a call, which shows what the session hooks read.
	Ask func(ctx context.Context, sql string) (Table, error)
}

// Inspect describes e to the debug page.
func (e *Engine[R]) Inspect() Inspection {
	return Inspection{Analyzer: e.cfg.Analyzer, HasFleet: e.fleet != nil, Ask: e.askWithoutCall}
}

var errCannotAsk = errors.New("sqlcollapse: the database cannot be asked outside a call")

// askWithoutCall refuses where session hooks read the context, since it has no tenant to give them. It also refuses
// while a connection in the pool is in a transaction, which an error would abort.
func (e *Engine[R]) askWithoutCall(ctx context.Context, sql string) (Table, error) {
	session, _ := e.SessionID(ctx)
	if session != "" || e.backend.InTransaction() {
		return nil, errCannotAsk
	}
	watch := new(ctxvalues.Watch)
	watch.Init(e.Keys, e.Keys.List())
	watch.Lend(&ctxvalues.Source{Session: ctx, Statement: ctx})
	return ask(ctx, e.backend, &questionProgress{watch: watch}, sql)
}
