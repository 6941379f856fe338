package sqltext

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// The bytes that give a normal form its structure. Valid UTF-8 has none of them, and any other text is
// written raw, so no text can imitate them.
const (
	normalRaw     = 0xFC // then a length, and the text as it stands
	normalGap     = 0xFD // a run of white space and comments whose spelling does not matter
	normalComment = 0xFE // then a comment
	normalEnd     = 0xFF // of one reading
)

// AppendNormal appends the normal form of text to dst. Texts with the same normal form give the same rows
// under the same column names, and a proxy routes them alike. No normal form of an Analyzer is a prefix of
// another, so more can be appended to it. It is not SQL.
func (a *Analyzer) AppendNormal(dst []byte, text string) []byte {
	if strings.IndexByte(text, 0) >= 0 || !utf8.ValidString(text) || hasOtherReading(text, a.dialect) {
		return appendRaw(dst, text)
	}
	for _, d := range dialects {
		if a.mayBe(d) {
			dst = appendReading(append(dst, byte(d)), &lexer{text: text, dialect: d})
		}
	}
	return dst
}

// AppendLoose appends a form of text that ignores comments, white space, semicolons, the quotes of names, and
// letter case outside strings. Texts with one normal form have one loose form, and so may texts that differ.
func (a *Analyzer) AppendLoose(dst []byte, text string) []byte {
	l := lexer{text: text, dialect: a.firstReading()}
	for t := l.nextCode(); t.kind != tokEnd; t = l.nextCode() {
		switch t.kind {
		case tokSemicolon:
		case tokString:
			dst = append(dst, l.textOf(t)...)
		default:
			dst = appendLower(dst, l.textOf(unquote(t)))
		}
	}
	return dst
}

func appendRaw(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(append(dst, normalRaw), uint64(len(text))), text...)
}

// appendReading appends the tokens and gaps of a text, and then the comments that count.
func appendReading(dst []byte, l *lexer) []byte {
	text := l.text
	origin := len(dst)
	var (
		gaps     = gapRule{labels: l.dialect != Postgres}
		prev     token // the last token written
		comments token // from the first comment that counts to the last
	)
	for {
		t := l.next()
		switch t.kind {
		case tokUnterminated:
			return appendRaw(dst[:origin], text)
		case tokComment:
			comments = comments.include(l, t)
			continue
		}

		gap := ""
		free := gaps.free()
		if prev.kind != tokEnd {
			gap = text[prev.end:t.start]
		}
		if t.kind == tokEnd || t.kind == tokSemicolon && onlyGapLeft(l) {
			if !free {
				dst = append(dst, trimTrailingSpace(gap)...)
			}
			break
		}
		if !free {
			dst = append(dst, gap...)
		} else if gap != "" {
			dst = append(dst, normalGap)
		}
		dst = append(dst, text[t.start:t.end]...)
		if gaps.labels {
			gaps.advance(l, t, gap != "")
		}
		prev = t
	}
	for t := l.next(); t.kind != tokEnd; t = l.next() {
		comments = comments.include(l, t)
	}

	l.rewind(comments.start)
	for l.pos < comments.end {
		if t := l.next(); t.kind == tokComment && counts(l.textOf(t)) {
			// Where only LF ends a line comment, it has swallowed the CR of a CRLF.
			dst = append(append(dst, normalComment), strings.TrimSuffix(l.textOf(t), "\r")...)
		}
	}
	return append(dst, normalEnd)
}

// include widens the span s to a later comment, if that counts.
func (s token) include(l *lexer, comment token) token {
	switch {
	case !counts(l.textOf(comment)):
		return s
	case s.end == 0:
		return comment
	}
	return token{tokComment, s.start, comment.end}
}

func onlyGapLeft(l *lexer) bool {
	defer l.rewind(l.pos)
	for {
		if t := l.next(); t.kind != tokComment {
			return t.kind == tokEnd
		}
	}
}

// A gapRule follows a statement to tell which of its gaps are free to be respelled. MySQL and SQLite name a
// result column by the text of its expression, gaps included. There a gap is free only where it cannot be in
// a select list: after the first word, and outside parentheses after the FROM clause has begun.
type gapRule struct {
	labels    bool // column names are cut from the text
	prev      token
	count     int // of tokens
	depth     int
	afterFrom bool
}

// free is about the gap after the last token.
func (g *gapRule) free() bool {
	return !g.labels || g.afterFrom && g.depth == 0 || g.count == 1 && g.prev.kind == tokWord
}

func (g *gapRule) advance(l *lexer, t token, gapBefore bool) {
	g.count++
	switch t.kind {
	case tokHint:
		return
	case tokOpen:
		g.depth++
	case tokClose:
		g.depth--
	case tokWord:
		// Not @from, t.from, IS DISTINCT FROM or NTH_VALUE(…) FROM FIRST.
		if !g.afterFrom && g.depth == 0 && gapBefore && l.is(t, "from") && g.prev.kind != tokDot && !l.is(g.prev, "distinct") {
			next := l.peek()
			g.afterFrom = !l.is(next, "first") && !l.is(next, "last")
		}
	}
	g.prev = t
}

// counts reports whether a comment belongs in the normal form. Proxies route by comments, so all do but a
// valid marker, and a trace tag, which is different on every call.
func counts(comment string) bool {
	if m := parseMarker(comment); m.Present {
		return m.Invalid
	}
	return !isTraceTag(commentBody(comment))
}

// isTraceTag reports whether s is a sqlcommenter list, key='value',key='value', with a traceparent in it.
func isTraceTag(s string) bool {
	traced := false
	for {
		key, rest, ok := strings.Cut(s, "='")
		key = trimSpace(key)
		if !ok || strings.ContainsAny(key, " \t\r\n,=") {
			return false
		}
		traced = traced || key == "traceparent"
		end := 0
		for ; end < len(rest) && rest[end] != '\''; end++ {
			if rest[end] == '\\' {
				end++
			}
		}
		if end >= len(rest) {
			return false
		}
		s, ok = strings.CutPrefix(rest[end+1:], ",")
		if !ok {
			return traced && s == ""
		}
	}
}
