package sqltext

import (
	"slices"
	"strings"
)

// A SessionKind is a way in which a statement changes its connection.
type SessionKind uint8

const (
	SessionBegin        SessionKind = iota + 1
	SessionCommit                   // of the whole transaction
	SessionRollback                 // likewise
	SessionSavepoint                // with its name
	SessionRelease                  // with the savepoint's name
	SessionManualCommit             // SET autocommit = 0, or to anything that is not plainly true
	SessionAutoCommit               // SET autocommit = 1
	SessionSet                      // with the setting, for longer than the transaction
	SessionReset                    // with the setting, "all" for RESET ALL, or "*" for DISCARD ALL

	SessionCommitPrepared // of a transaction that may have run on another connection

	SessionRollbackTo  // with the savepoint's name
	SessionUnsure      // what the transaction has set may stay, even if a SessionRollback follows
	SessionCreateTemp  // with the temporary object, unless it ends with the transaction
	SessionDrop        // with the object, which may be temporary
	SessionDiscardTemp // of all temporary objects
	SessionRename      // of an object that may be temporary

	// SessionDropTemp comes before a step that removes temporary objects, if the text says that they are temporary. It has
	// the name if there is just one object.
	SessionDropTemp
)

// Has reports whether the text has a step of one of the kinds.
func (t *Text) Has(kinds ...SessionKind) bool {
	return slices.ContainsFunc(t.Session, func(s SessionStep) bool { return slices.Contains(kinds, s.Kind) })
}

// A SessionStep is one change to a connection.
type SessionStep struct {
	Kind SessionKind

	// Name shares no memory with the text. That of a setting or savepoint is in lower case. It is empty if it is not
	// plain, and for what has no setting's name: USE, ATTACH, a MySQL @variable.
	Name string
}

// mergeSteps joins two readings of a text. If they differ, it believes only the steps that leave something behind.
func mergeSteps(a, b []SessionStep) []SessionStep {
	if slices.Equal(a, b) {
		return a
	}
	return slices.Compact(slices.DeleteFunc(slices.Concat(a, b), func(s SessionStep) bool {
		return !slices.Contains(leavingKinds, s.Kind)
	}))
}

var leavingKinds = []SessionKind{
	SessionBegin, SessionSavepoint, SessionManualCommit, SessionSet, SessionCreateTemp, SessionRename, SessionUnsure,
	SessionDropTemp,
}

// isPlainWrite spares an ordinary write, which may be huge, the search for steps.
func isPlainWrite(l *lexer, first token) bool {
	return (l.is(first, "insert") || l.is(first, "update") || l.is(first, "delete")) &&
		!strings.Contains(strings.TrimRight(l.text, "; \t\r\n"), ";") && !mayCallSetConfig(l.text)
}

func mayCallSetConfig(s string) bool {
	for {
		_, rest, found := strings.Cut(s, "_")
		if !found {
			return false
		}
		if hasPrefixFold(rest, "config") {
			return true
		}
		s = rest
	}
}

type sessionParser struct {
	parser
	analyzer *Analyzer
	steps    []SessionStep
	blocks   int // BEGIN … END blocks open in a routine that is being defined, and so does not run

	conditional bool // the text has MariaDB's control flow, so a statement may not run
}

func (a *Analyzer) sessionSteps(l *lexer) []SessionStep {
	p := sessionParser{parser: parserOf(l), analyzer: a}
	for p.tok.kind != tokEnd {
		switch {
		case p.takeKind(tokSemicolon), p.takeKind(tokStray):
		case p.blocks > 0, p.sees("alter"):
			p.definition()
		case p.sees("create"):
			p.create()
			p.definition()
		case p.sees("begin") && p.is(p.peek(), "not"):
			p.advance()
			p.advance()
			if p.take("atomic") { // MariaDB's block, whose statements run at once
				p.conditional = true
			} else {
				p.add(SessionBegin, "")
			}
		default:
			p.statement()
			p.restOfStatement()
		}
	}
	l.forked = l.forked || p.forked
	l.unterminated = p.unterminated
	l.reread += p.reread
	return p.steps
}

func (p *sessionParser) add(kind SessionKind, name string) {
	p.steps = append(p.steps, SessionStep{kind, name})
}

// definition skips to the next semicolon, and counts the blocks of a trigger, function, procedure or event.
func (p *sessionParser) definition() {
	routine := p.blocks > 0
	if routine && p.take("end") && !p.sees("if", "case", "loop", "while", "repeat", "for") {
		p.blocks--
	}
	depth := 0
	prev := tokEnd
	for ; !p.atEnd(); p.advance() {
		switch {
		case p.tok.kind == tokOpen:
			depth++
		case p.tok.kind == tokClose:
			depth--
		case depth > 0, prev == tokDot:
		case p.sees("trigger", "function", "procedure", "event"):
			routine = true
		case !routine && p.sees("rename"):
			p.add(SessionRename, "")
		case routine && p.sees("begin") && !p.is(p.peek(), "end") && (p.blocks == 0 || p.analyzer.mayBe(MySQL)):
			p.blocks++
		}
		prev = p.tok.kind
	}
}

// statement reads as much of a statement as tells what it does.
func (p *sessionParser) statement() {
	head := p.tok
	if head.kind == tokExecutable {
		p.add(SessionSet, "") // dumps wrap their SET in these
	}
	if !p.takeKind(tokWord) {
		return
	}
	var buf [16]byte
	switch string(p.short(&buf, head)) {
	case "insert", "merge":
		p.take("into") // which creates nothing
	case "begin":
		if p.atEnd() || p.sees("transaction", "work", "isolation", "read", "deferrable", "deferred", "immediate",
			"exclusive", "concurrent", "priority", "pessimistic", "optimistic", "as") {
			p.add(SessionBegin, "")
		}
	case "start":
		if p.sees("transaction") {
			p.add(SessionBegin, "")
		}
	case "xa":
		if p.sees("start", "begin") {
			p.add(SessionBegin, "")
		} else if p.sees("commit") {
			p.add(SessionCommit, "")
		} else if p.sees("rollback") {
			p.add(SessionRollback, "")
		}
	case "end":
		if p.analyzer.dialect != MySQL {
			p.finish(SessionCommit)
		}
	case "commit":
		if p.sees("prepared") {
			p.add(SessionCommitPrepared, "")
		}
		p.finish(SessionCommit)
	case "rollback", "abort":
		p.finish(SessionRollback)
	case "prepare":
		if p.take("transaction") && p.tok.kind == tokString {
			p.add(SessionUnsure, "")   // its settings stay, as after a commit
			p.add(SessionRollback, "") // the connection no longer sees the work
		}
	case "savepoint":
		p.add(SessionSavepoint, p.name())
	case "release":
		p.take("savepoint")
		if name := p.name(); name != "" {
			p.add(SessionRelease, name)
		}
	case "set":
		p.set()
	case "reset":
		if name := p.setting(); name != "" {
			p.add(SessionReset, name)
		}
	case "discard":
		if p.sees("all") {
			p.add(SessionDropTemp, "")
			p.add(SessionReset, "*")
		} else if p.sees("temp", "temporary") {
			p.add(SessionDropTemp, "")
			p.add(SessionDiscardTemp, "")
		}
	case "drop":
		p.drop()
	case "rename":
		p.add(SessionRename, "")
	case "if", "case", "loop", "while", "repeat", "for":
		p.conditional = true
	case "use", "attach", "detach":
		p.add(SessionSet, "")
	case "pragma":
		p.pragma()
	}
}

// restOfStatement looks for what can stand anywhere in a statement.
func (p *sessionParser) restOfStatement() {
	for !p.atEnd() {
		switch {
		case p.sees("create"): // as after EXPLAIN ANALYZE, which runs it
			p.create()
		case p.take("insert", "merge"):
			p.take("into")
		case p.analyzer.mayBe(Postgres) && p.take("into"):
			p.into()
		default:
			p.skip()
		}
	}
}

// finish reads what follows COMMIT or ROLLBACK.
func (p *sessionParser) finish(kind SessionKind) {
	p.take("transaction", "work")
	if kind == SessionRollback && p.take("to") {
		p.take("savepoint")
		p.add(SessionRollbackTo, p.name())
		return
	}
	if !p.atEnd() && !p.sees("and", "no", "release") { // PREPARED, END IF
		return
	}
	p.add(kind, "")
	if p.take("and") && p.sees("chain") {
		p.add(SessionBegin, "")
	}
}

func (p *sessionParser) set() {
	if p.take("transaction", "constraints", "statement") || p.analyzer.dialect == Postgres && p.take("local") {
		return
	}
	// After a comma MySQL has another assignment, where PostgreSQL has another value.
	p.assignment()
	for !p.atEnd() {
		if !p.takeKind(tokComma) {
			p.skipList()
		} else if p.at(p.tok.start) == '@' || !p.seesLoneValue() {
			p.assignment()
		}
	}
}

// seesLoneValue reports whether the next token is all that comes before a comma or the end of the statement.
func (p *sessionParser) seesLoneValue() bool {
	next := p.peek().kind
	return next == tokComma || next == tokSemicolon || next == tokEnd
}

func (p *sessionParser) assignment() {
	sigils := 0
	for p.at(p.tok.start) == '@' && p.tok.end == p.tok.start+1 {
		p.advance()
		sigils++
	}
	if sigils == 1 {
		p.add(SessionSet, "")
		return
	}
	if p.take("global", "persist", "persist_only") {
		return
	}
	p.take("session", "local")
	name := p.setting()
	if sigils > 0 {
		name = strings.TrimPrefix(strings.TrimPrefix(name, "session."), "local.")
	}
	if !p.take("to") && !p.takeKind(tokVariable) { // that token is MySQL's :=
		p.takeSymbol('=')
	}
	switch {
	case name == "autocommit" && p.isTrue(p.tok) && p.seesLoneValue():
		p.add(SessionAutoCommit, "")
	case name == "autocommit":
		p.add(SessionManualCommit, "")
	case p.analyzer.dialect == Postgres && name != "" && (p.sees("default") || name == "role" && p.sees("none")):
		p.add(SessionReset, name)
	default:
		p.add(SessionSet, name)
	}
}

// questions are the pragmas whose argument sets nothing.
var questions = []string{
	"foreign_key_check", "foreign_key_list", "incremental_vacuum", "index_info", "index_list", "index_xinfo",
	"integrity_check", "optimize", "quick_check", "table_info", "table_list", "table_xinfo", "wal_checkpoint",
}

func (p *sessionParser) pragma() {
	name := p.name()
	name = name[strings.LastIndexByte(name, '.')+1:] // without the schema
	if !p.atEnd() && !slices.Contains(questions, name) {
		p.add(SessionSet, name)
	}
}

// skipList skips a token or, from an opening parenthesis, all up to the closing one. A call of set_config in
// there is a step whatever its arguments.
func (p *sessionParser) skipList() {
	for depth := 0; !p.atEnd(); {
		switch {
		case p.tok.kind == tokOpen:
			depth++
		case p.tok.kind == tokClose:
			depth--
		case p.seesSetConfig():
			p.add(SessionSet, "")
		}
		p.advance()
		if depth <= 0 {
			return
		}
	}
}

func (p *sessionParser) seesSetConfig() bool {
	return p.analyzer.mayBe(Postgres) && isName(p.tok) && equalFold(p.textOf(unquote(p.tok)), "set_config")
}

// skip skips a token, or a call of set_config, which is a step unless its third argument is plainly true.
func (p *sessionParser) skip() {
	called := p.seesSetConfig()
	p.advance()
	if !called || !p.takeKind(tokOpen) {
		return
	}
	name := ""
	if t, ok := p.operand(); ok && t.kind == tokString && p.tok.kind == tokComma {
		name = p.content(t)
	}
	for commas := 0; commas < 2 && !p.atEnd() && p.tok.kind != tokClose; p.skipList() {
		if p.tok.kind == tokComma {
			commas++
		}
	}
	if t, ok := p.operand(); !ok || p.tok.kind != tokClose || !p.isTrue(t) {
		p.add(SessionSet, name)
	}
}
