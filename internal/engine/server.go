package engine

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// A transaction's reads may run on other connections than its own only if all of these are at READ COMMITTED and
// reach one server. Neither can be known in advance: a role's default level can change at any time, and a pool behind
// a reader endpoint reaches replicas that lag by different amounts. So the server is asked
//
//   - in every transaction whose read answers another caller,
//   - before a transaction that has read gives its connection up, and
//   - when a transaction that has had rows from elsewhere begins on a connection.
//
// A transaction that shares nothing is the bare driver's, and asks nothing.

// ServerQuestion returns one text, with the fields of a serverAnswer. The server's time of start tells it from its
// replicas. A transaction has an id once it has written or locked a row.
const ServerQuestion = `SELECT /* sqlcollapse asks */ pg_catalog.concat_ws(',', ` +
	`pg_catalog.current_setting('transaction_isolation'), pg_catalog.current_setting('default_transaction_isolation'), ` +
	`pg_catalog.txid_current_if_assigned() IS NOT NULL, ` +
	`extract(epoch FROM pg_catalog.pg_postmaster_start_time()), pg_catalog.current_database())`

// readOnlyQuestion also makes the transaction read-only. Some drivers cannot say that with BEGIN.
const readOnlyQuestion = ServerQuestion + `, pg_catalog.set_config('transaction_read_only', 'on', true)`

// A serverAnswer is what a server said in one transaction. The zero value stands for none.
type serverAnswer struct {
	id                   string // of the server and database
	readCommitted        bool
	defaultReadCommitted bool
	wrote                bool
}

var errUnknownServer = errors.New("sqlcollapse: the server does not say which isolation level it has")

func parseServerAnswer(text string) (serverAnswer, error) {
	level, rest, _ := strings.Cut(text, ",")
	defaultLevel, rest, _ := strings.Cut(rest, ",")
	wrote, id, _ := strings.Cut(rest, ",")
	if id == "" {
		return serverAnswer{}, errUnknownServer
	}
	return serverAnswer{
		id:                   id,
		readCommitted:        level == "read committed",
		defaultReadCommitted: defaultLevel == "read committed",
		wrote:                strings.HasPrefix(wrote, "t"),
	}, nil
}

// A serverCheck is what a transaction knows about where its reads have run.
type serverCheck struct {
	session string // see Engine.SessionID
	checked bool   // the handle's servers were found fit before its first read

	id            string // of the server that has answered its reads; empty if that is not known
	readElsewhere bool   // it has had rows that did not come from its present connection

	// On its present connection.
	answer         serverAnswer
	readHere       bool
	readSinceAsked bool
}

func (s *serverCheck) leaveConn() {
	s.readElsewhere = s.readElsewhere || s.readHere
	s.answer = serverAnswer{}
	s.readHere = false
	s.readSinceAsked = false
}

// askServer asks in the transaction, which has begun on a connection.
func (tx *Tx) askServer(ctx context.Context) error {
	question := ServerQuestion
	if tx.Detached() {
		question = readOnlyQuestion
	}
	table, err := tx.conn.Ask(ctx, question)
	if err != nil {
		tx.NoteError(err)
		return err
	}
	if len(table) == 0 || len(table[0]) == 0 {
		return errUnknownServer
	}
	return tx.noteAnswer(table[0][0])
}

func (tx *Tx) noteAnswer(text string) error {
	answer, err := parseServerAnswer(text)
	if err != nil {
		return err
	}
	tx.server.answer = answer
	tx.server.readSinceAsked = false
	tx.shared.servers.note(tx.server.session, &answer)
	return nil
}

// checkOwnConn makes a held-back transaction ordinary if what it has done on its connection cannot be shared, or be
// continued on another. It reports whether the server has confirmed that it can. Unless askAgain is set, an earlier
// answer on this connection will do.
func (tx *Tx) checkOwnConn(ctx context.Context, askAgain bool) bool {
	if (askAgain || tx.server.answer.id == "") && tx.askServer(ctx) != nil {
		tx.GiveUpConn() // it has only read, so it can begin again
		return false
	}
	switch answer := &tx.server.answer; {
	case !answer.readCommitted:
		tx.MakeOrdinary(CauseIsolation)
	case answer.wrote:
		tx.MakeOrdinary(CauseWrites)
	case tx.server.id == "":
		tx.server.id = answer.id
	}
	return tx.HeldBack()
}

// accept reports whether a held-back transaction may have rows from another transaction, in which the server gave
// that answer. If not, it becomes an ordinary one.
func (tx *Tx) accept(answer *serverAnswer) bool {
	switch {
	case answer.id == "": // they are not from a transaction of this process, so the check is left to begin
	case tx.defaultLevel && !answer.defaultReadCommitted:
		tx.MakeOrdinary(CauseIsolation)
	case tx.server.id != "" && tx.server.id != answer.id:
		tx.MakeOrdinary(CauseServers)
	default:
		tx.server.id = answer.id
	}
	return tx.HeldBack()
}

// sending follows the start of a read that may answer other callers.
func (s *serverCheck) sending() {
	s.readHere = true
	s.readSinceAsked = true
}

// RanApart follows a read that the front end has sent in a read-only transaction of its own, with the setup and
// [ServerQuestion], and gives the answer to that. After ErrAgain the read's rows must not be used.
func (tx *Tx) RanApart(answer string) error {
	if err := tx.noteAnswer(answer); err != nil {
		return err
	}
	if tx.HeldBack() && !tx.accept(&tx.server.answer) {
		return ErrAgain
	}
	if !tx.conn.Connected() {
		tx.server.readElsewhere = true // it went in a pipeline
	}
	return nil
}

func (tx *Tx) mustCheckAtBegin() bool {
	return tx.Detached() || tx.server.readElsewhere && !tx.Aborted()
}

// maxServerTries is how many connections a transaction tries, to find the server that has answered its reads. That
// happens only until the handle has noticed that it has several.
const maxServerTries = 10

func (tx *Tx) onOtherServer() bool { return tx.server.id != "" && tx.server.id != tx.server.answer.id }

// restartSQL fails with the error that applications at REPEATABLE READ and on replicas already retry after.
const restartSQL = `DO $$ BEGIN RAISE EXCEPTION USING ERRCODE = 'serialization_failure', ` +
	`MESSAGE = 'sqlcollapse: the server or its isolation level has changed since this transaction read', ` +
	`HINT = 'Run the transaction again.'; END $$`

// refuseIfUnfit fails a transaction that cannot go on from the rows that it has had. It could else read older ones
// now, or overwrite a change that its isolation level should have shown it.
func (tx *Tx) refuseIfUnfit(ctx context.Context) error {
	if tx.Detached() {
		return nil // each caller judges the answer for itself
	}
	if tx.onOtherServer() || !tx.server.answer.readCommitted {
		return cmp.Or(tx.conn.Exec(ctx, Statement{SQL: restartSQL}), errAborted)
	}
	tx.server.id = tx.server.answer.id
	return nil
}

// refusedAsWrite reports whether err is the refusal of a write or a lock in a read-only transaction.
func refusedAsWrite(err error) bool { return outage.SQLState(err) == "25006" }
