package connpool

import (
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A Session is what statements have left in a connection for its next users, such as db.Exec("BEGIN") or
// db.Exec("USE other"). What the driver's hooks do is not seen here.
type Session struct {
	begun        bool     // by a statement
	manualCommit bool     // MySQL's autocommit is off
	savepoints   []string // outside any other transaction, where the first begins one in SQLite
	settings     []string // that were set and not reset; "" stands for any that has no plain name
	wrote        bool

	// During this lease.
	ownTx   bool // it has begun the transaction
	touched bool // a setting was set or reset
	undone  bool // work that was there before it was rolled back

	// As the pool counts it.
	inTx, altered bool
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
func (s *Session) Wrote() { s.wrote = true }

// Ran follows a statement that was sent. inTx says that the driver has a transaction open.
func (s *Session) Ran(t *sqltext.Text, inTx, failed bool) {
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
func (s *Session) EndTx() { s.begun, s.savepoints, s.ownTx = false, nil, false }

// InTransaction reports whether statements have opened a transaction.
func (s *Session) InTransaction() bool { return s.begun || s.manualCommit || len(s.savepoints) > 0 }

func (s *Session) release(savepoint string) {
	for i, name := range slices.Backward(s.savepoints) {
		if name == savepoint {
			s.savepoints = s.savepoints[:i]
			return
		}
	}
}

func (s *Session) set(name string) {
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

func (s *Session) reset(name string) {
	before := len(s.settings)
	s.settings = slices.DeleteFunc(s.settings, func(set string) bool {
		return set == name || name == "*" || name == "all" && set != "" && set != "role" && set != "session_authorization"
	})
	s.touched = s.touched || len(s.settings) < before
}

// Settings is for a pool other than this package's. It reports whether a setting was set or reset since the last
// call, and whether any is left.
func (s *Session) Settings() (touched, altered bool) {
	touched, s.touched = s.touched, false
	return touched, len(s.settings) > 0
}

// settle tells the pool what the lease that is ending has left behind. What it set and reset again is nothing.
func (s *Session) settle(p *Pool) {
	if s.undone {
		p.cfg.RolledBack()
	}
	if inTx := s.InTransaction(); inTx != s.inTx {
		s.inTx = inTx
		p.inTx.Add(int32(step(inTx)))
	}
	if altered := len(s.settings) > 0; s.touched && (altered || s.altered) {
		if altered != s.altered {
			s.altered = altered
			p.altered.Add(int32(step(altered)))
		}
		p.statements.detachAll()
		p.cfg.SessionChanged()
	}
	s.ownTx, s.touched, s.undone = false, false, false
}

// end follows the close of the connection.
func (s *Session) end(p *Pool) {
	*s = Session{inTx: s.inTx, altered: s.altered, touched: true, undone: s.undone}
	s.settle(p)
}
