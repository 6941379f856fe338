// Package pipeline saves round trips in two ways. [Conn.SendTx] sends a read together with the BEGIN, setup and
// COMMIT of its transaction. [Queues.Do] sends the reads that wait for a connection together, on the first that one
// of them gets.
//
// It never acquires a connection itself.
package pipeline

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A Statement is one SQL statement and its parameters. A [pgx.QueryRewriter] may stand in place of the parameters, as
// the only argument. No other option of pgx may be among them.
type Statement struct {
	SQL  string
	Args []any
}

// A Read is a query and what has to be sent with it. The texts must never change. The arguments are not used after
// the call that was given them has returned.
type Read struct {
	Statement

	// Begin is the text that begins the read's transaction. If it is empty, so must the next four fields be.
	Begin string
	Setup []Statement

	// TxBegan decides which of the waiting reads goes first.
	TxBegan time.Time

	// BeginContext is what the tracer gets for BEGIN and the setup.
	BeginContext context.Context

	// Question, if set, is a query with no parameters that returns one row of one text column. It is sent between
	// BEGIN and the setup, and the tracer does not see it. A pipeline asks it once for all of its reads.
	Question string

	// Only [Queues.Do] uses these two, and needs both. It calls Progress for a read that goes in a pipeline.
	Progress engine.Progress
	Group    engine.Group
}
