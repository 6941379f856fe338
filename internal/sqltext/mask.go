package sqltext

import "strings"

// A cover says whether a piece of text may be shown. A greater one wins.
type cover uint8

const (
	visible cover = iota
	inComment
	inLiteral
)

// A mask knows which parts of a text are a literal or a comment in any of its readings. It lexes as it is
// asked, so the questions must come in the order of the text.
type mask struct {
	layers [len(dialects)]maskLayer
	n      int
	others []maskLayer // for the readings under other settings
}

type maskLayer struct {
	lex   lexer
	tok   token
	cover cover // of tok
	prev  token // the last token before tok that is not a comment
}

func newMask(text string, d Dialect) (m mask) {
	for _, each := range dialects {
		if d == each || d == Unknown {
			m.layers[m.n].lex = lexer{text: text, dialect: each}
			m.layers[m.n].advance()
			m.n++
		}
	}
	for l := range otherReadings(text, d) {
		layer := maskLayer{lex: l}
		layer.advance()
		m.others = append(m.others, layer)
	}
	return m
}

// over returns the greatest cover of any byte of t.
func (m *mask) over(t token) cover {
	c := visible
	for i := range m.n {
		c = max(c, m.layers[i].over(t))
	}
	for i := range m.others {
		c = max(c, m.others[i].over(t))
	}
	return c
}

func (y *maskLayer) over(t token) cover {
	c := visible
	for y.tok.kind != tokEnd && y.tok.start < t.end {
		if y.tok.end > t.start {
			c = max(c, y.cover)
		}
		if y.tok.end > t.end {
			break
		}
		y.advance()
	}
	return c
}

func (y *maskLayer) advance() {
	l, before := &y.lex, y.prev
	if y.cover != inComment {
		y.prev = y.tok
	}
	prev := y.tok
	t := l.next()
	y.cover = visible
	switch t.kind {
	case tokString, tokNumber, tokUnterminated:
		y.cover = inLiteral
	case tokWord:
		if prev.kind == tokNumber && prev.end == t.start || isConstant(l, t, y.prev) { // the first is the rest of 0xCAFE
			y.cover = inLiteral
		}
	case tokQuoted:
		// SQLite takes "x" for a string if there is no such column.
		if l.dialect == SQLite && l.text[t.start] == '"' && l.at(t.end) != '.' && !precedesName(l, prev, before) {
			y.cover = inLiteral
		}
	case tokComment, tokHint:
		y.cover = inComment
	case tokExecutable:
		y.cover = inComment
		// The server lexes the inside, where a string may run past the */ that ended this token.
		if strings.ContainsAny(l.textOf(t), `'"`) {
			t.end = len(l.text)
			l.pos = t.end
		}
	}
	y.tok = t
}

// isConstant reports whether the word t is a value. The NULL of IS NULL and NOT NULL is syntax.
func isConstant(l *lexer, t, prev token) bool {
	return prev.kind != tokDot &&
		(l.is(t, "true") || l.is(t, "false") || l.is(t, "null") && !l.is(prev, "is") && !l.is(prev, "not"))
}

// precedesName reports whether only a name, and no value, can follow the tokens before and t.
func precedesName(l *lexer, t, before token) bool {
	return t.kind == tokDot || l.is(t, "from") && !l.is(before, "distinct") || l.is(t, "join") || l.is(t, "as") ||
		l.is(t, "into") || l.is(t, "update") || l.is(t, "table")
}
