package engine

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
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

// TxQuestion returns one text, with the fields of a serverAnswer. A transaction has an id once it has written or
// locked a row.
const TxQuestion = `SELECT /* sqlcollapse asks */ pg_catalog.concat_ws(',', ` +
	`pg_catalog.current_setting('transaction_isolation'), pg_catalog.current_setting('default_transaction_isolation'), ` +
	`pg_catalog.txid_current_if_assigned() IS NOT NULL, pg_catalog.pg_backend_pid(), ` + changes.ServerFields + `)`

// readOnlyQuestion also makes the transaction read-only. Some drivers cannot say that with BEGIN.
const readOnlyQuestion = TxQuestion + `, pg_catalog.set_config('transaction_read_only', 'on', true)`

// A serverAnswer is what a server said in one transaction. The zero value stands for none.
type serverAnswer struct {
	id                   string // of the server and database, as changes.ServerQuestion gives it
	process              string // of the server, that has answered
	readCommitted        bool
	defaultReadCommitted bool
	wrote                bool
}

var errUnknownServer = errors.New("sqlcollapse: the server does not say which isolation level it has")

func parseServerAnswer(text string) (serverAnswer, error) {
	level, rest, _ := strings.Cut(text, ",")
	defaultLevel, rest, _ := strings.Cut(rest, ",")
	wrote, rest, _ := strings.Cut(rest, ",")
	process, id, _ := strings.Cut(rest, ",")
	if id == "" {
		return serverAnswer{}, errUnknownServer
	}
	return serverAnswer{
		id:                   id,
		process:              process,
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

func (s *serverCheck) hasRead() bool { return s.readHere || s.readElsewhere }

func (s *serverCheck) leaveConn() {
	s.readElsewhere = s.readElsewhere || s.readHere
	s.answer = serverAnswer{}
	s.readHere = false
	s.readSinceAsked = false
}

// askServer asks in the transaction, which has begun on a connection.
func (tx *Tx) askServer(ctx context.Context) error {
	question := TxQuestion
	if tx.Detached() {
		question = readOnlyQuestion
	}
	table, err := tx.conn.Ask(ctx, question)
	if err != nil {
		tx.NoteError(err)
		return err
	}
	return tx.noteAnswer(firstCell(table))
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

// CanBeginAgain reports whether a held-back or detached transaction would lose nothing with its connection. A function
// that was vouched for may have written in one of its reads there, unless the server has since said that none did.
func (tx *Tx) CanBeginAgain() bool { return !tx.onConn.open || !tx.server.readSinceAsked }

// checkOwnConn makes a held-back transaction ordinary if what it has done on its connection cannot be shared, or be
// continued on another. Unless askAgain is set, an earlier answer on this connection will do. After an error there is
// no answer.
func (tx *Tx) checkOwnConn(ctx context.Context, askAgain bool) error {
	if askAgain || tx.server.answer.id == "" {
		if err := tx.askServer(ctx); err != nil {
			tx.questionFailed(err)
			return err
		}
	}
	switch answer := &tx.server.answer; {
	case !answer.readCommitted:
		tx.MakeOrdinary(CauseIsolation)
	case answer.wrote:
		tx.MakeOrdinary(CauseWrites)
	case tx.server.id == "":
		tx.server.id = answer.id
	}
	return nil
}

// questionFailed follows an error of the question in a transaction that has read on its connection.
func (tx *Tx) questionFailed(err error) {
	switch {
	case err == errUnknownServer:
		tx.MakeOrdinary(CauseUnknown)
	case refusedQuestion(err):
		tx.shared.servers.note(tx.server.session, nil)
		tx.GiveUpConn() // it would not have failed on the bare driver, so it begins again
	default:
		tx.abort() // its reads may have written, and that is lost
	}
}

// refusedQuestion reports whether err says that the server does not understand or allow the question. 25P02 is the
// answer to anything in a transaction that has already failed.
func refusedQuestion(err error) bool {
	state := outage.SQLState(err)
	return state != "" && state != "25P02" && !outage.Is(err)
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
// [TxQuestion], and gives the answer to that. After ErrAgain the read's rows must not be used.
//
// process is the id that the transaction's connection was given when it was made, or zero if it has none. A pooler makes
// that id up, and can give the connection another server for each transaction.
func (tx *Tx) RanApart(answer string, process uint32) error {
	if err := tx.noteAnswer(answer); err != nil {
		return err
	}
	if tx.HeldBack() && !tx.accept(&tx.server.answer) {
		return ErrAgain
	}
	if answered, _ := strconv.ParseUint(tx.server.answer.process, 10, 32); process == 0 || answered != uint64(process) {
		tx.server.readElsewhere = true // it went in a pipeline, or through a pooler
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

func firstCell(table Table) string {
	if len(table) == 0 || len(table[0]) == 0 {
		return ""
	}
	return table[0][0]
}
