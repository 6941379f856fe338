package sqltext

// This file has what a function's body in PL/pgSQL adds to SQL.

// bodyKeywords are the words of PL/pgSQL that a parenthesis can follow.
var bodyKeywords = []string{"assert", "elseif", "elsif", "if", "next", "perform", "query", "return", "reverse", "while"}

// next returns the next token that is not a comment. In a body it leaves out each INTO with its variables, as the server
// does, and makes one symbol of the dots of a range such as 1..n.
func (s *refScanner) next() token {
	l := &s.lex
	t := s.refine(l.nextCode())
	if !s.isBody {
		return t
	}
	if prev := s.trail.back(0); l.is(t, "into") && !l.isAny(prev, "insert", "merge") {
		skipVariables(l)
		t = s.refine(l.nextCode())
	}
	if l.at(t.end-1) == '.' && l.at(t.end) == '.' {
		l.pos = t.end + 1
		return token{tokSymbol, t.end - 1, l.pos}
	}
	return t
}

// skipVariables reads what follows INTO, as in INTO STRICT a, r.b.
func skipVariables(l *lexer) {
	if l.is(l.peek(), "strict") {
		l.nextCode()
	}
	l.nextCode()
	for t := l.peek(); t.kind == tokComma || t.kind == tokDot; t = l.peek() {
		l.nextCode()
		l.nextCode()
	}
}

// usesCursor reports whether t starts a statement of PL/pgSQL that leaves or finds a cursor in the connection.
func usesCursor(l *lexer, t, prev token) bool {
	switch {
	case prev.kind != tokSemicolon && !l.isAny(prev, "begin", "then", "else", "loop"):
		return false
	case l.isAny(t, "open", "close"): // which also name columns, as in CASE WHEN up THEN close ELSE open END
		cursor := l.peek()
		return (isName(cursor) || cursor.kind == tokParam) && !l.isAny(cursor, "when", "else", "end")
	}
	return l.isAny(t, "fetch", "move")
}
