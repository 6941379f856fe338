package sqltext

import "strings"

// A SchemaChange says what a text may do to the schema. A greater one includes the lesser.
type SchemaChange uint8

const (
	ChangesNoSchema SchemaChange = iota

	// ChangesStorage is to drop a table, or to create or drop an index. Some services do that to a temporary table in
	// every transaction, and it makes no read less fit for sharing.
	ChangesStorage

	// ChangesDefinitions is to define, change or drop a view, a row policy or a function.
	ChangesDefinitions
)

// schemaChange returns the greatest change that a statement of l's text may make.
func schemaChange(l *lexer) (change SchemaChange) {
	p := parserOf(l)
	for {
		change = max(change, p.schemaChange())
		if change == ChangesDefinitions || !strings.Contains(p.text[p.tok.start:], ";") {
			return change // this spares a bulk INSERT the rest
		}
		for !p.atEnd() {
			p.advance()
		}
		p.advance()
	}
}

// enclosingWords start the statements of MariaDB's that hold another before their first semicolon, as in
// SET STATEMENT … FOR ALTER VIEW and IF … THEN CREATE VIEW.
var enclosingWords = []string{"begin", "case", "else", "elseif", "for", "if", "loop", "repeat", "set", "when", "while"}

// schemaChange reads as much of a statement as it needs.
func (p *parser) schemaChange() SchemaChange {
	p.takeKind(tokStray) // SQLite skips a byte order mark
	var defines bool
	switch {
	case p.take("create"):
		p.take("global", "local", "unique")
		if p.sees("index") {
			return ChangesStorage
		}
		defines = !p.take("temp", "temporary") || !p.sees("table") // a new temporary table hides nothing
	case p.take("drop"):
		p.take("temporary")
		if p.sees("table", "index") && !p.findInStatement("cascade") {
			return ChangesStorage
		}
		defines = true
	case p.take("commit"):
		defines = p.sees("prepared")
	case p.take("do"):
		defines = p.dialect == Postgres
	case p.dialect == MySQL && p.sees(enclosingWords...):
		defines = p.findInStatement("create", "alter", "drop", "rename")
	default:
		defines = p.tok.kind == tokExecutable || p.sees("alter", "rename", "grant", "revoke", "reassign", "import", "attach", "detach")
	}
	if defines {
		return ChangesDefinitions
	}
	return ChangesNoSchema
}

// findInStatement reads up to one of the keywords, or else to the end of the statement.
func (p *parser) findInStatement(keywords ...string) bool {
	for !p.atEnd() && !p.sees(keywords...) {
		p.advance()
	}
	return !p.atEnd()
}

// CreatesTemporaryView reports whether t begins with a statement of SQLite's that does.
func (t *Text) CreatesTemporaryView() bool {
	p := newParser(t.SQL, SQLite)
	if !p.take("create") {
		return false
	}
	if p.take("temp", "temporary") {
		return p.sees("view")
	}
	if !p.take("view") {
		return false
	}
	if p.take("if") {
		p.take("not")
		p.take("exists")
	}
	return strings.HasPrefix(p.name(), "temp.")
}

// ViewQuery returns the query in a statement of SQLite's that creates a view, and the view's name as Fold has it.
func (a *Analyzer) ViewQuery(statement string) (name, query string) {
	s := refScanner{Analyzer: a, reading: reading{lex: lexer{text: statement, dialect: a.dialect}}}
	depth := 0
	for t := s.lex.nextCode(); t.kind != tokEnd; t = s.lex.nextCode() {
		switch {
		case t.kind == tokOpen:
			depth++
		case t.kind == tokClose:
			depth--
		case depth > 0:
		case s.lex.is(t, "as"):
			return name, statement[t.end:]
		default:
			name = s.nameOf(t)
		}
	}
	return "", ""
}
