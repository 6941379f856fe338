// Package session follows what statements leave in a connection for its next users: a setting, a temporary table or an
// open transaction. What the driver's hooks do is not seen here. In doubt, a thing counts as left.
package session

import (
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A State is that of one connection. Only the connection's holder may use it.
type State struct {
	dialect       sqltext.Dialect
	wrote         bool
	droppedUnseen bool
	manualCommit  bool // MySQL's autocommit is off
	tx            transaction
	changes       Changes

	left      leftovers // now
	committed leftovers // before the transaction
	possible  leftovers // at any time since then
}

// A transaction is what is known of the current one. It is zero if there is none.
type transaction struct {
	begun       bool // by a BEGIN statement
	bySavepoint bool // begun by a SAVEPOINT statement, as in SQLite; releasing that ends it
	byThisUser  bool // begun since the last TakeChanges
	unsure      bool // part of it may have been committed or rolled back unseen
	savepoints  []savepoint
}

type savepoint struct {
	name string
	Snapshot
}

// A Snapshot is a State as it was at a savepoint.
type Snapshot struct{ left leftovers }

// Changes is what one user of a connection has done that concerns the others.
type Changes struct {
	Settings   bool // a setting or a temporary object has come, changed or gone
	RolledBack bool // work that an earlier user had left was rolled back

	// DroppedUnseen says that a temporary object may have gone which no statement was seen to make. A hook, a DO block
	// or a procedure can make one, and a table that it hid is now back.
	DroppedUnseen bool
}

// New returns the state of a new connection.
func New(d sqltext.Dialect) State { return State{dialect: d} }

// Wrote follows anything but a read. Data may then live in the connection, as in SQLite's :memory:.
func (s *State) Wrote() { s.wrote = true }

// HasWritten reports whether Wrote was called.
func (s *State) HasWritten() bool { return s.wrote }

// HasDroppedUnseen reports whether [Changes.DroppedUnseen] was ever true. Closing the connection is then a change too,
// since a hook may make the object again in the next one.
func (s *State) HasDroppedUnseen() bool { return s.droppedUnseen }

// Altered reports whether a setting or a temporary object is left in the session.
func (s *State) Altered() bool { return len(s.left) > 0 }

// InTransaction reports whether statements have opened a transaction.
func (s *State) InTransaction() bool { return s.tx.begun || s.tx.bySavepoint || s.manualCommit }

// TakeChanges returns what has happened since the last call. It is for when the connection passes to another user.
func (s *State) TakeChanges() Changes {
	changes := s.changes
	s.changes = Changes{}
	s.tx.byThisUser = false
	return changes
}

// Ran follows one call, whose texts were sent together. inTx says that the driver has a transaction open.
func (s *State) Ran(inTx bool, err error, texts ...*sqltext.Text) {
	var steps []sqltext.SessionStep
	for _, t := range texts {
		steps = append(steps, t.Session...)
	}
	if err != nil {
		s.failed(steps, inTx, err)
	} else {
		for i, step := range steps {
			s.succeeded(step, inTx, i == 0)
		}
	}
	if !inTx && !s.InTransaction() {
		s.finishTx(s.left) // it has committed by itself
	}
}

func (s *State) succeeded(step sqltext.SessionStep, inTx, isFirst bool) {
	switch step.Kind {
	case sqltext.SessionBegin:
		s.begin()
	case sqltext.SessionCommit:
		left := s.afterCommit()
		if isFirst { // PostgreSQL answers the COMMIT of a failed transaction with a rollback, and no error
			left = left.with(s.afterRollback(s.committed)...)
		}
		s.finishTx(left)
		s.tx.unsure = inTx // the driver goes on as if its transaction were open
	case sqltext.SessionRollback:
		s.rollBack(inTx)
	case sqltext.SessionUnsure:
		s.Doubt()
	case sqltext.SessionSavepoint:
		s.savepoint(step.Name, inTx)
	case sqltext.SessionRelease:
		s.release(step.Name)
	case sqltext.SessionRollbackTo:
		s.rollBackToName(step.Name)
	case sqltext.SessionManualCommit, sqltext.SessionAutoCommit:
		s.manualCommit = step.Kind == sqltext.SessionManualCommit
	case sqltext.SessionReset:
		s.setLeft(s.left.without(func(l leftover) bool { return l.isResetBy(step.Name) }))
	case sqltext.SessionDrop:
		s.setLeft(s.left.without(func(l leftover) bool { return l == leftover{temporary: true, name: step.Name} }))
	case sqltext.SessionDiscardTemp:
		s.setLeft(s.left.without(isTemporary))
	default:
		s.leave(step)
	}
}

// failed does not know which of the steps have run, and assumes whatever leaves the most behind.
func (s *State) failed(steps []sqltext.SessionStep, inTx bool, err error) {
	// An error of PostgreSQL's undoes all since the last commit or savepoint.
	undone := s.dialect == sqltext.Postgres && outage.SQLState(err) != "" && !slices.ContainsFunc(steps, mayKeepWork)
	for _, step := range steps {
		switch step.Kind {
		case sqltext.SessionBegin:
			if len(steps) > 1 { // a lone BEGIN that failed began nothing
				s.begin()
				s.Doubt()
			}
		case sqltext.SessionRollback:
			s.Doubt()
			s.rollBack(inTx)
		case sqltext.SessionManualCommit:
			s.manualCommit = true
			s.Doubt()
		case sqltext.SessionCommit, sqltext.SessionUnsure, sqltext.SessionSavepoint, sqltext.SessionRelease, sqltext.SessionRollbackTo:
			s.Doubt()
		default:
			if !undone {
				s.leave(step)
			}
		}
	}
}

func mayKeepWork(step sqltext.SessionStep) bool {
	return step.Kind == sqltext.SessionCommit || step.Kind == sqltext.SessionSavepoint || step.Kind == sqltext.SessionUnsure
}

// leave follows a step if it may leave the connection different from a new one.
func (s *State) leave(step sqltext.SessionStep) {
	var item leftover
	switch {
	case step.Kind == sqltext.SessionSet && !slices.Contains(harmless, step.Name):
		item = leftover{name: step.Name}
	case step.Kind == sqltext.SessionCreateTemp:
		item = leftover{temporary: true, name: step.Name}
	case step.Kind == sqltext.SessionRename && slices.ContainsFunc(s.left, isTemporary):
		item = leftover{temporary: true} // its old name no longer removes it
	case step.Kind == sqltext.SessionDropTemp && !s.hasTemporary(step.Name):
		s.droppedUnseen = true
		s.changes.DroppedUnseen = true
		return
	default:
		return
	}
	s.left = s.left.with(item)
	s.possible = s.possible.with(item)
	s.changes.Settings = true // even if it was there before, since its value may be another
}

func (s *State) hasTemporary(name string) bool {
	return name != "" && slices.Contains(s.left, leftover{temporary: true, name: name})
}

func (s *State) setLeft(left leftovers) {
	if !slices.Equal(left, s.left) {
		s.changes.Settings = true
	}
	s.left = left
}

func (s *State) begin() {
	if !s.InTransaction() {
		s.tx.byThisUser = true
	}
	s.tx.begun = true
}

func (s *State) rollBack(inTx bool) {
	if !s.tx.byThisUser && !inTx {
		s.changes.RolledBack = true
	}
	s.finishTx(s.afterRollback(s.committed))
	s.tx.unsure = inTx // the driver goes on as if its transaction were open
}

// EndTx follows the driver's Commit or Rollback, and is given its error.
func (s *State) EndTx(commit bool, err error) {
	switch {
	case commit && err == nil:
		s.finishTx(s.afterCommit())
	case err == nil || commit && isRefusedCommit(err):
		s.finishTx(s.afterRollback(s.committed))
	default:
		s.finishTx(s.afterAnything())
	}
}

// isRefusedCommit reports whether the server has answered a commit with a rollback. pgx and lib/pq have errors of their
// own for a transaction that had failed before.
func isRefusedCommit(err error) bool {
	text := strings.ToLower(err.Error())
	return outage.SQLState(err) != "" ||
		strings.Contains(text, "commit unexpectedly resulted in rollback") ||
		strings.Contains(text, "could not complete operation in a failed transaction")
}

// Doubt says that the transaction may be committed or rolled back, in whole or in part, without a word to s.
func (s *State) Doubt() {
	s.tx.unsure = true
	s.setLeft(s.afterAnything())
}

func (s *State) finishTx(left leftovers) {
	s.setLeft(left)
	s.committed = left
	s.possible = left
	s.tx = transaction{}
}

// afterCommit returns what may be left after a commit.
func (s *State) afterCommit() leftovers {
	if s.tx.unsure {
		return s.afterAnything()
	}
	return s.left
}

// afterRollback returns what may be left after a rollback to an earlier state.
func (s *State) afterRollback(earlier leftovers) leftovers {
	switch {
	case s.tx.unsure || s.dialect == sqltext.MySQL:
		return s.afterAnything()
	case s.dialect == sqltext.Postgres:
		return earlier
	}
	return s.left.with(earlier...) // SQLite undoes a temporary table, but not a PRAGMA
}

// afterAnything returns what may be left, however the transaction ends.
func (s *State) afterAnything() leftovers {
	if s.dialect == sqltext.MySQL { // where no rollback touches a setting or a temporary table
		return s.left
	}
	return s.possible
}

// Snapshot is for a savepoint that the driver makes.
func (s *State) Snapshot() Snapshot { return Snapshot{s.left} }

// RolledBackTo follows a rollback to a savepoint of the current transaction.
func (s *State) RolledBackTo(earlier Snapshot) { s.setLeft(s.afterRollback(earlier.left)) }

func (s *State) savepoint(name string, inTx bool) {
	if !inTx && !s.tx.begun {
		s.tx.bySavepoint = true
	}
	if len(s.tx.savepoints) < maxNames {
		s.tx.savepoints = append(s.tx.savepoints, savepoint{name, s.Snapshot()})
		return
	}
	// From here on a name may mean a savepoint that is not in the list, so only COMMIT or ROLLBACK ends the transaction.
	s.tx.begun = s.tx.begun || s.tx.bySavepoint
	s.Doubt()
}

// findSavepoint returns the index of the latest one with that name, or -1.
func (s *State) findSavepoint(name string) int {
	for i, sp := range slices.Backward(s.tx.savepoints) {
		if name != "" && sp.name == name {
			return i
		}
	}
	return -1
}

func (s *State) release(name string) {
	i := s.findSavepoint(name)
	if i < 0 {
		return
	}
	s.tx.savepoints = s.tx.savepoints[:i]
	if i == 0 {
		s.tx.bySavepoint = false
	}
}

func (s *State) rollBackToName(name string) {
	i := s.findSavepoint(name)
	if i < 0 {
		s.Doubt()
		return
	}
	s.RolledBackTo(s.tx.savepoints[i].Snapshot)
	s.tx.savepoints = s.tx.savepoints[:i+1]
}
