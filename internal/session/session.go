// Package session follows what statements leave in a connection for its next users.
package session

import (
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A State is what statements have left in a connection for its next users, such as db.Exec("BEGIN") or
// db.Exec("USE other"). What the driver's hooks do is not seen here.
type State struct {
	begun        bool     // by a statement
	manualCommit bool     // MySQL's autocommit is off
	savepoints   []string // outside any other transaction, where the first begins one in SQLite
	settings     []string // that were set and not reset; "" stands for any that has no plain name
	wrote        bool

	// During this lease.
	ownTx   bool // it has begun the transaction
	touched bool // a setting was set or reset
	undone  bool // work that was there before it was rolled back
}

// harmless lists the common settings that change no rows. Migrations set them, and seldom reset them.
var harmless = []string{
	"application_name", "client_min_messages", "idle_in_transaction_session_timeout", "lock_timeout",
	"maintenance_work_mem", "statement_timeout", "synchronous_commit", "transaction_timeout", "work_mem",
	"foreign_key_checks", "innodb_lock_wait_timeout", "lock_wait_timeout", "max_execution_time", "max_statement_time",
	"wait_timeout",
}

// maxNames bounds each list. Beyond it, a session counts as changed, or in a transaction, until that is undone whole.
const maxNames = 64

// Wrote follows anything but a read. Data may then live in the connection, as in SQLite's :memory:.
func (s *State) Wrote() { s.wrote = true }

// Ran follows a statement that was sent. inTx says that the driver has a transaction open.
func (s *State) Ran(t *sqltext.Text, inTx, failed bool) {
	for _, step := range t.Session {
		switch kind := step.Kind; {
		case kind == sqltext.SessionRollback:
			s.undone = s.undone || !s.ownTx && !inTx
			s.EndTx()
		case failed && (len(t.Session) == 1 && kind == sqltext.SessionBegin || undoes(kind)):
			// A lone BEGIN that failed began nothing. Of the rest, assume whatever leaves the most behind.
		case kind == sqltext.SessionCommit:
			s.EndTx()
		case kind == sqltext.SessionBegin:
			s.ownTx = s.ownTx || !s.InTransaction()
			s.begun = true
		case kind == sqltext.SessionSavepoint && !inTx && !s.begun && !failed:
			s.begun, s.savepoints = len(s.savepoints) == maxNames, append(s.savepoints, step.Name)
		case kind == sqltext.SessionRelease:
			s.release(step.Name)
		case kind == sqltext.SessionManualCommit || kind == sqltext.SessionAutoCommit:
			s.manualCommit = kind == sqltext.SessionManualCommit
		case kind == sqltext.SessionSet:
			s.set(step.Name)
		case kind == sqltext.SessionReset:
			s.reset(step.Name)
		}
	}
}

func undoes(kind sqltext.SessionKind) bool {
	return kind == sqltext.SessionCommit || kind == sqltext.SessionRelease ||
		kind == sqltext.SessionAutoCommit || kind == sqltext.SessionReset
}

// EndTx follows the end of a transaction.
func (s *State) EndTx() { s.begun, s.savepoints, s.ownTx = false, nil, false }

// InTransaction reports whether statements have opened a transaction.
func (s *State) InTransaction() bool { return s.begun || s.manualCommit || len(s.savepoints) > 0 }

func (s *State) release(savepoint string) {
	for i, name := range slices.Backward(s.savepoints) {
		if name == savepoint {
			s.savepoints = s.savepoints[:i]
			return
		}
	}
}

func (s *State) set(name string) {
	if slices.Contains(harmless, name) {
		return
	}
	if s.touched = true; len(s.settings) >= maxNames {
		name = ""
	}
	if !slices.Contains(s.settings, name) {
		s.settings = append(s.settings, name)
	}
}

func (s *State) reset(name string) {
	before := len(s.settings)
	s.settings = slices.DeleteFunc(s.settings, func(set string) bool {
		return set == name || name == "*" || name == "all" && set != "" && set != "role" && set != "session_authorization"
	})
	s.touched = s.touched || len(s.settings) < before
}

// HasWritten reports whether Wrote was called.
func (s *State) HasWritten() bool { return s.wrote }

// Altered reports whether a setting or a temporary object is left in the session.
func (s *State) Altered() bool { return len(s.settings) > 0 }

// Changes is what one user of a connection has done that concerns the others.
type Changes struct {
	Settings   bool // a setting was set or reset
	RolledBack bool // work that an earlier user had left was rolled back
}

// TakeChanges returns what has happened since the last call. It is for when the connection passes to another user.
func (s *State) TakeChanges() Changes {
	changes := Changes{Settings: s.touched, RolledBack: s.undone}
	s.ownTx, s.touched, s.undone = false, false, false
	return changes
}
