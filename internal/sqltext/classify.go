package sqltext

import "strings"

// A reading is the analysis of a text by the lexical rules of one dialect.
type reading struct {
	Statement
	wordAt token // where Word was cut from the text; zero if it is a constant
	lex    lexer
	trail  trail

	allowsSettings bool // current_setting('x') is noted in Settings, and not blamed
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
	r.Cause = c
	r.Word = word
	r.wordAt = token{}
	r.Class = Unsafe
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

// read fills in r, of which only the lexer is set.
func (a *Analyzer) read(r *reading) {
	text := r.lex.text
	r.Marker = noMarker

	first := r.firstToken()
	switch {
	case startsQuery(&r.lex, first):
		a.query(r, first)
	case first.kind == tokWord:
		r.blameText(CauseNotQuery, first)
		// A bulk INSERT need not be lexed if it cannot hold a comment.
		if s := text[first.end:]; strings.Contains(s, "/*") || strings.Contains(s, "--") || strings.Contains(s, "#") {
			r.readMarkers()
		}
	default:
		r.blame(CauseNotQuery, "")
		r.readMarkers()
	}
	if r.Cause != CauseNotQuery && strings.IndexByte(text, 0) >= 0 {
		r.blame(CauseSyntax, "")
	}
	if r.Class == Unsafe && !isPlainWrite(&r.lex, first) {
		r.Session = a.sessionSteps(&r.lex)
		r.SchemaChange = schemaChange(&r.lex)
	}
}

// firstToken returns the token that tells what kind of statement comes next.
func (r *reading) firstToken() token {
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

// readMarkers reads the rest of a text whose class is settled.
func (r *reading) readMarkers() {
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
		t := r.refine(l.next())
		switch t.kind {
		case tokWord, tokName:
			word := l.textOf(t)
			if t.kind == tokWord && mayMatter(word) {
				a.keyword(r, t, with)
			}
			if tr.back(0).kind == tokDot || lower(word[0]) == 'p' {
				a.bareCall(r, t)
			}
		case tokQuoted:
			a.bareCall(r, t)
			r.escapedName(t)
		case tokOpen:
			if isName(tr.back(0)) {
				a.call(r)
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
			r.readMarkers()
			return
		case tokEnd:
			return
		}
		if a.dialect == Postgres && !r.ReadsTxState {
			r.ReadsTxState = readsTxState(l, t, tr.back(0))
		}
		tr.advance(l, t)
	}
}

// refine gives t, which is about to join the trail, the kind that it has in its place.
func (r *reading) refine(t token) token {
	l, prev := &r.lex, r.trail.back(0).kind
	switch {
	case t.kind == tokWord && (prev == tokDot || prev == tokAs):
		t.kind = tokName
	case l.is(t, "as"):
		t.kind = tokAs
	case t.kind == tokString && l.text[t.start] == '"':
		t.kind = tokQuoted // under ANSI_QUOTES, which Oracle mode includes, MySQL too takes "x" for a name
	}
	return t
}
