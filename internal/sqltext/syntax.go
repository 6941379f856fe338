package sqltext

// A trail holds the last tokens of a query, and what is known of the parentheses that are open.
type trail struct {
	tokens [8]token
	n      uint

	// Each has a bit for each open parenthesis, the innermost lowest. One that falls off the end comes back as
	// zero, which is the cautious value.
	operands uint64 // its closing ends an operand, as that of DISTINCT ON (…) and OPERATOR(…) does not
	grouping uint64 // a GROUP BY list is being read directly inside it
}

func (tr *trail) add(t token) {
	tr.n++
	tr.tokens[tr.n%8] = t
}

// advance adds t, and follows the parentheses.
func (tr *trail) advance(l *lexer, t token) {
	switch {
	case t.kind == tokOpen:
		tr.open(l)
	case t.kind == tokClose:
		t.kind = tr.close()
	case l.isSymbol(t, '['):
		tr.grouping &^= 1 // its commas are not those of GROUP BY
	}
	tr.add(t)
}

// back returns the last token for 0, the one before it for 1, and so on.
func (tr *trail) back(i uint) token { return tr.tokens[(tr.n-i)%8] }

// open notes a parenthesis that follows the last token.
func (tr *trail) open(l *lexer) {
	p1, p2 := tr.back(0), tr.back(1)
	tr.operands <<= 1
	if distinctOn := l.is(p1, "on") && l.is(p2, "distinct"); !distinctOn && !l.is(p1, "operator") {
		tr.operands |= 1
	}
	tr.grouping <<= 1
	if l.is(p1, "sets") && l.is(p2, "grouping") {
		tr.grouping |= 1
	}
}

// close returns the kind of the parenthesis that ends the innermost list.
func (tr *trail) close() kind {
	operand := tr.operands&1 != 0
	tr.operands >>= 1
	tr.grouping >>= 1
	if operand {
		return tokClose
	}
	return tokClosePrefix
}

// cannotBeCall reports whether the last token, a name whose parenthesis has just been read, stands where no
// function can: it is then an alias with its columns, or a type with its size.
func (a *Analyzer) cannotBeCall(r *reading) bool {
	l, tr := &r.lex, &r.trail
	i := uint(1)
	if tr.back(1).kind == tokDot && isName(tr.back(2)) {
		i = 3 // before the schema
	}
	p1, p2 := tr.back(i), tr.back(i+1)
	switch {
	case p1.kind == tokAs, p1.kind == tokClose, l.is(p1, "fetch"), l.is(p1, "ordinality"):
		return true
	case p1.kind == tokDot && p2.kind == tokParam:
		return l.isSymbol(tr.back(3), ':') && l.text[p2.start] == ':' // ::schema.type, as SQLite splits it
	case l.isSymbol(p1, ':'):
		return l.isSymbol(p2, ':') && p2.end == p1.start
	case p2.kind == tokDot, p2.kind == tokComma, p2.kind == tokOpen, l.is(p2, "from"), l.is(p2, "join"), l.is(p2, "columns"):
		// Only here is a word before the name surely a table or a column, and not some server's own keyword.
		return isName(p1) && a.endsOperand(r, i)
	}
	return false
}

// endsOperand reports whether the token i places back is the end of an expression or a table.
func (a *Analyzer) endsOperand(r *reading, i uint) bool {
	l, tr := &r.lex, &r.trail
	t, before := tr.back(i), tr.back(i+1)
	switch t.kind {
	case tokClose, tokName, tokQuoted, tokString, tokNumber:
		return true
	case tokSymbol:
		return l.isSymbol(t, ']')
	case tokParam:
		return l.textOf(t) != "?" || a.awaitsOperand(l, before) // in PostgreSQL, ? is an operator
	case tokWord:
		use := a.builtins.lookup(l.textOf(t))
		if use&prefix != 0 || before.kind == tokOpen && takesXMLKind(l, tr.back(i+2)) {
			return false
		}
		return use&infix == 0 || a.awaitsOperand(l, before)
	}
	return false
}

// awaitsOperand reports whether what follows t cannot be an infix operator.
func (a *Analyzer) awaitsOperand(l *lexer, t token) bool {
	switch t.kind {
	case tokOpen, tokComma:
		return true
	case tokSymbol:
		return !l.isSymbol(t, ']')
	}
	return t.kind == tokWord && !l.is(t, "not") && a.builtins.lookup(l.textOf(t))&prefix != 0
}

// takesXMLKind reports whether t is a function whose argument starts with DOCUMENT or CONTENT.
func takesXMLKind(l *lexer, t token) bool { return l.is(t, "xmlparse") || l.is(t, "xmlserialize") }

// isSyntax reports whether the last token, a word that could also name a function, is a keyword where it stands.
func (a *Analyzer) isSyntax(r *reading, use usage) bool {
	l, tr := &r.lex, &r.trail
	word, p1, p2 := tr.back(0), tr.back(1), tr.back(2)
	if use&infix != 0 && (a.endsOperand(r, 1) || l.is(p1, "not") && a.endsOperand(r, 2) || l.is(l.peek(), "select")) {
		return true
	}
	var buf [16]byte
	switch string(l.short(&buf, word)) {
	case "by":
		return l.is(p1, "order") || l.is(p1, "group") || l.is(p1, "partition")
	case "rollup", "cube":
		return a.dialect != SQLite && tr.grouping&1 != 0 &&
			(p1.kind == tokComma || p1.kind == tokOpen || l.is(p1, "by") || l.is(p2, "by") && (l.is(p1, "distinct") || l.is(p1, "all")))
	case "rows", "range", "groups":
		return p1.kind == tokOpen && l.is(p2, "over")
	case "join":
		return l.is(p1, "for") && (l.is(p2, "index") || l.is(p2, "key"))
	case "second":
		return p1.kind == tokString || l.is(p1, "interval") && l.isSymbol(p2, ':') ||
			l.is(p1, "to") && (l.is(p2, "day") || l.is(p2, "hour") || l.is(p2, "minute"))
	case "document", "content":
		return p1.kind == tokOpen && takesXMLKind(l, p2)
	case "ref", "value":
		return l.is(p1, "by") && l.is(p2, "passing")
	case "match":
		return a.dialect == Unknown && precedesAgainst(l)
	}
	return false
}

// skipFlatList reads through the parenthesis that closes the current list. It gives up at a nested one, which
// keeps f(f(f(…))) linear.
func skipFlatList(l *lexer) bool {
	for {
		switch l.nextCode().kind {
		case tokClose:
			return true
		case tokOpen, tokEnd:
			return false
		}
	}
}

func precedesAgainst(l *lexer) bool {
	defer l.rewind(l.pos)
	return skipFlatList(l) && l.is(l.nextCode(), "against") && l.nextCode().kind == tokOpen
}

// namesCTE reports whether the list being read is followed by AS [NOT] [MATERIALIZED] and a query.
func namesCTE(l *lexer) bool {
	defer l.rewind(l.pos)
	if !skipFlatList(l) || !l.is(l.nextCode(), "as") {
		return false
	}
	t := l.nextCode()
	if l.is(t, "not") {
		t = l.nextCode()
	}
	if l.is(t, "materialized") {
		t = l.nextCode()
	}
	if t.kind != tokOpen {
		return false
	}
	for t.kind == tokOpen {
		t = l.nextCode()
	}
	if l.is(t, "values") {
		// In "f(1) AS (values int)" it names a column of f's result.
		t = l.nextCode()
		return t.kind == tokOpen || l.is(t, "row")
	}
	return startsQuery(l, t)
}
