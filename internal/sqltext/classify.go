package sqltext

import "strings"

// A reading is the analysis of a text by the lexical rules of one dialect.
type reading struct {
	Statement
	wordAt token // where Word was cut from the text; zero if it is a constant
	lex    lexer
	trail  trail
}

// causeRank decides which of several causes is reported. A write outranks whatever else is wrong with it,
// because nobody expects a write to be shared.
var causeRank = [...]uint8{
	CauseNone:        0,
	CauseUnknownFunc: 1,
	CauseDeniedFunc:  2,
	CauseKeyword:     2,
	CauseMultiple:    3,
	CauseSyntax:      4,
	CauseNotQuery:    5,
}

// blame records a cause, unless one of its rank or higher is known, and reports whether it did.
func (r *reading) blame(c Cause, word string) bool {
	if causeRank[c] <= causeRank[r.Cause] {
		return false
	}
	r.Class, r.Cause, r.Word, r.wordAt = Unsafe, c, word, token{}
	if c == CauseUnknownFunc {
		r.Class = Opaque
	}
	return true
}

// blameText is blame with a word that is cut from the text.
func (r *reading) blameText(c Cause, t token) {
	if r.blame(c, r.lex.textOf(t)) {
		r.wordAt = t
	}
}

// read fills in the zero reading r.
func (a *Analyzer) read(r *reading, text string, d Dialect) {
	r.lex.text, r.lex.dialect = text, d
	r.Marker = noMarker

	first := r.head()
	switch {
	case startsQuery(&r.lex, first):
		a.query(r, first)
	case first.kind == tokWord:
		r.blameText(CauseNotQuery, first)
		// A bulk INSERT need not be lexed if it cannot hold a comment.
		if s := text[first.end:]; strings.Contains(s, "/*") || strings.Contains(s, "--") || strings.Contains(s, "#") {
			r.rest()
		}
	default:
		r.blame(CauseNotQuery, "")
		r.rest()
	}
	if r.Cause != CauseNotQuery && strings.IndexByte(text, 0) >= 0 {
		r.blame(CauseSyntax, "")
	}
	if r.Class == Unsafe && !isPlainWrite(&r.lex, first) {
		r.Session = a.sessionSteps(&r.lex)
	}
}

// head returns the token that tells what kind of statement comes next.
func (r *reading) head() token {
	for {
		switch t := r.lex.next(); t.kind {
		case tokComment:
			r.Marker.addComment(r.lex.textOf(t))
		case tokStray:
			r.blame(CauseSyntax, "")
		case tokOpen, tokHint:
		default:
			return t
		}
	}
}

// rest reads on for markers, with the class settled.
func (r *reading) rest() {
	for t := r.lex.next(); t.kind != tokEnd; t = r.lex.next() {
		if t.kind == tokComment {
			r.Marker.addComment(r.lex.textOf(t))
		}
	}
}

func startsQuery(l *lexer, t token) bool {
	return l.is(t, "select") || l.is(t, "with") || l.is(t, "values") || l.is(t, "table")
}

// query classifies a statement whose first keyword has been read.
func (a *Analyzer) query(r *reading, first token) {
	l, tr := &r.lex, &r.trail
	with := l.is(first, "with")
	tr.add(first)
	for {
		t, prev := l.next(), tr.back(0).kind
		switch t.kind {
		case tokWord:
			word := l.textOf(t)
			if prev == tokDot || prev == tokAs {
				t.kind = tokName
			} else if len(word) == 2 && word[0]|0x20 == 'a' && word[1]|0x20 == 's' {
				t.kind = tokAs
			} else if mayMatter(word) {
				a.keyword(r, t, with)
			}
			if prev == tokDot || word[0]|0x20 == 'p' {
				a.bareCall(r, t)
			}
		case tokString, tokQuoted:
			// Under ANSI_QUOTES, which Oracle mode includes, MySQL too takes "x" for a name.
			if t.kind == tokQuoted || l.text[t.start] == '"' {
				t.kind = tokQuoted
				a.bareCall(r, t)
				r.escapedName(t)
			}
		case tokOpen:
			if isName(tr.back(0)) {
				a.call(r)
			}
			tr.open(l)
		case tokClose:
			t.kind = tr.close()
		case tokSymbol:
			if l.isSymbol(t, '[') {
				tr.grouping &^= 1 // its commas are not those of GROUP BY
			}
		case tokComment:
			r.Marker.addComment(l.textOf(t))
			continue
		case tokHint:
			continue
		case tokExecutable:
			r.blame(CauseSyntax, "/*!")
		case tokVariable:
			r.blameText(CauseSyntax, t)
		case tokStray, tokUnterminated:
			r.blame(CauseSyntax, "")
		case tokSemicolon:
			if l.peek().kind != tokEnd {
				r.blame(CauseMultiple, "")
			}
			r.rest()
			return
		case tokEnd:
			return
		}
		if a.dialect == Postgres && !r.ReadsTxState {
			r.ReadsTxState = readsTxState(l, t, tr.back(0))
		}
		tr.add(t)
	}
}
