package sqltext

// A targetFinder finds the tables that a text writes to.
type targetFinder struct {
	parser
	analyzer *Analyzer

	tables  []string
	deletes bool
	calls   bool // it runs a procedure or a prepared statement, which can write to any table
}

func (f *targetFinder) find() {
	atStart := true // a statement can begin at the next token
	for f.tok.kind != tokEnd {
		if atStart && f.takeWrite() {
			atStart = false
			continue
		}
		// A write stands in the parentheses of WITH, or after them.
		atStart = f.tok.kind == tokSemicolon || f.tok.kind == tokOpen || f.tok.kind == tokClose
		f.advance()
	}
}

// takeWrite takes the first words of a write, up to its tables. It reports false if no write begins here.
func (f *targetFinder) takeWrite() bool {
	if f.tok.kind != tokWord || !f.startsName(f.peek()) { // replace(…) and truncate(…) are functions
		return false
	}
	switch {
	case f.take("insert", "replace", "merge"):
		f.deletes = f.deletes || f.sees("or") && f.is(f.peek(), "replace")
		f.takeTable()
	case f.take("update"):
		f.takeTables("set")
	case f.take("delete"):
		f.deletes = true
		f.skipTo("from") // MySQL can have aliases before it
		f.takeTables("where", "using", "returning", "order", "limit")
	case f.take("truncate"):
		f.deletes = true
		f.takeTables()
	case f.take("copy"):
		f.takeCopy()
	case f.take("load"):
		f.skipTo("into")
		f.takeTable()
	case f.take("call", "execute"):
		f.calls = true
	default:
		return false
	}
	return true
}

// startsName reports whether t can follow the first word of a write, as it cannot follow a column of the same name.
func (f *targetFinder) startsName(t token) bool {
	return isName(t) && !f.is(t, "as") && (!f.is(t, "from") || f.sees("delete")) || t.kind == tokString
}

func (f *targetFinder) skipTo(keyword string) {
	for !f.atEnd() && !f.sees(keyword) {
		f.advance()
	}
	f.take(keyword)
}

// takeTables takes a table, and those that are listed or joined after it before one of the keywords.
func (f *targetFinder) takeTables(until ...string) {
	f.takeTable()
	for depth := 0; !f.atEnd() && depth >= 0 && (depth > 0 || !f.sees(until...)); {
		listsNext := depth == 0 && (f.tok.kind == tokComma || f.sees("join"))
		switch f.tok.kind {
		case tokOpen:
			depth++
		case tokClose:
			depth--
		}
		if depth >= 0 {
			f.advance()
		}
		if listsNext {
			f.takeTable()
		}
	}
}

func (f *targetFinder) takeTable() { f.tables = addTable(f.tables, f.tableName()) }

func (f *targetFinder) takeCopy() {
	name := f.tableName()
	for !f.atEnd() && !f.sees("from", "to") {
		f.advance()
	}
	if f.sees("from") {
		f.tables = addTable(f.tables, name)
	}
}

// tableName takes a name and the keywords before it, and returns its last part.
func (f *targetFinder) tableName() (name string) {
	if f.take("or") { // SQLite's OR IGNORE and the like
		f.advance()
	}
	for f.sees("low_priority", "high_priority", "delayed", "ignore", "into", "table", "only") {
		f.advance()
	}
	s := refScanner{Analyzer: f.analyzer, reading: reading{lex: f.lexer}}
	for isName(f.tok) {
		name = s.nameOf(f.tok)
		f.advance()
		if !f.takeKind(tokDot) {
			break
		}
	}
	return name
}
