package sqltext

import "strings"

// changesSchema reports whether l's text may define, change or drop a view, a row policy or a function.
func changesSchema(l *lexer) bool {
	p := parserOf(l)
	for {
		if p.startsDefinition() {
			return true
		}
		if !strings.Contains(p.text[p.tok.start:], ";") {
			return false // this spares a bulk INSERT the rest
		}
		for !p.atEnd() {
			p.advance()
		}
		p.advance()
	}
}

// startsDefinition reads the first words of a statement.
func (p *parser) startsDefinition() bool {
	if p.take("create") {
		p.take("global", "local")
		// Some services make a temporary table in every transaction, and a new one hides nothing.
		return !p.take("temp", "temporary") || !p.sees("table")
	}
	if p.take("commit") {
		return p.sees("prepared")
	}
	if p.take("do") {
		return p.dialect == Postgres
	}
	return p.tok.kind == tokExecutable || p.sees("alter", "drop", "rename", "grant", "revoke", "reassign", "import", "attach", "detach")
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
