package sqltext

import (
	"slices"
	"strings"
)

type kind uint8

const (
	tokEnd          kind = iota
	tokWord              // a keyword or an unquoted name
	tokQuoted            // a quoted name
	tokString            // a string literal of any style
	tokNumber            // without its sign
	tokParam             // a placeholder
	tokOpen              // (
	tokClose             // )
	tokDot               // .
	tokComma             // ,
	tokSemicolon         // ;
	tokSymbol            // one byte of any other punctuation
	tokComment           // an ordinary comment; a line comment stops before its line break
	tokHint              // /*+ … */
	tokExecutable        // MySQL's /*! … */ and /*M! … */
	tokVariable          // MySQL's @ and :=
	tokStray             // a backslash, a control character or a byte order mark
	tokUnterminated      // from an open quote or comment to the end of the text

	// The classifier refines some of the above by their context.
	tokName        // a word that cannot be a keyword
	tokAs          // the keyword AS
	tokClosePrefix // a ) that an expression can follow
)

// A token is text[start:end].
type token struct {
	kind       kind
	start, end int
}

// A lexer splits a text into tokens by the rules of one dialect, which is never Unknown.
type lexer struct {
	text    string
	pos     int
	dialect Dialect
	mode    mode

	unterminated bool // a tokUnterminated was returned

	// forked is set by a PostgreSQL lexer that met something another dialect may split differently. Most
	// texts hold nothing of the kind, and then one reading stands for all three.
	forked bool

	// reread counts the bytes that were looked at and then given back. The lexer otherwise only moves
	// forward, so a bound on this is a bound on its work.
	reread int
}

const byteOrderMark = "\uFEFF"

const (
	spaceByte = 1 << iota
	letterByte
	digitByte
	dollarByte

	wordByte = letterByte | digitByte | dollarByte
)

var byteClass = func() (class [256]uint8) {
	for c := range class {
		switch {
		case c == ' ', c == '\t', c == '\n', c == '\r', c == '\f':
			class[c] = spaceByte
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', c == '_', c > 0x7F:
			class[c] = letterByte
		case '0' <= c && c <= '9':
			class[c] = digitByte
		case c == '$':
			class[c] = dollarByte
		}
	}
	return class
}()

// skip returns the index of the first byte from s[i] on that is not of the class.
func skip(s string, i int, class uint8) int {
	for uint(i) < uint(len(s)) && byteClass[s[i]]&class != 0 {
		i++
	}
	return i
}

// at returns the byte at i, or 0 past the end.
func (l *lexer) at(i int) byte {
	if uint(i) < uint(len(l.text)) {
		return l.text[i]
	}
	return 0
}

func (l *lexer) has(i int, class uint8) bool { return byteClass[l.at(i)]&class != 0 }

func (l *lexer) textOf(t token) string { return l.text[t.start:t.end] }

// is reports whether t is the keyword kw, which is given in lower case.
func (l *lexer) is(t token, kw string) bool {
	return t.kind == tokWord && t.end-t.start == len(kw) && hasPrefixFold(l.text[t.start:], kw)
}

func (l *lexer) isAny(t token, keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(kw string) bool { return l.is(t, kw) })
}

func (l *lexer) isSymbol(t token, c byte) bool { return t.kind == tokSymbol && l.text[t.start] == c }

// short returns a word in lower case, cut to fit buf, for a switch on keywords. Any other token gives nothing.
func (l *lexer) short(buf *[16]byte, t token) []byte {
	if t.kind != tokWord {
		return nil
	}
	return appendLower(buf[:0], l.text[t.start:min(t.end, t.start+len(buf))])
}

// next returns the next token. White space is not one: it shows as a distance between tokens.
func (l *lexer) next() token {
	s := l.text
	start := skip(s, l.pos, spaceByte)
	if uint(start) >= uint(len(s)) {
		l.pos = start
		return token{tokEnd, start, start}
	}
	k, end := tokSymbol, start+1
	switch c := s[start]; {
	case byteClass[c] == letterByte && c != byteOrderMark[0]:
		k, end = tokWord, skip(s, end, wordByte)
		if lower(c) == 'e' && end == start+1 && l.at(end) == '\'' && l.dialect == Postgres {
			l.forked = true
			k, end = l.postgresString(end, true)
		}
	case c == ',':
		k = tokComma
	case c == '(':
		k = tokOpen
	case c == ')':
		k = tokClose
	case c != '=':
		k, end = l.other(start)
	}
	l.pos = end
	return token{k, start, end}
}

// nextCode is next without comments and hints.
func (l *lexer) nextCode() token {
	for {
		if t := l.next(); t.kind != tokComment && t.kind != tokHint {
			return t
		}
	}
}

// rewind ends a look ahead that began at pos.
func (l *lexer) rewind(pos int) {
	l.reread += l.pos - pos
	l.pos = pos
}

// peek returns what nextCode would.
func (l *lexer) peek() token {
	pos := l.pos
	t := l.nextCode()
	l.rewind(pos)
	return t
}

// other lexes the token at i, which is not one of the common ones that next handles itself.
func (l *lexer) other(i int) (k kind, end int) {
	c := l.text[i]
	switch c {
	case '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
		return tokNumber, l.number(i)
	case '.':
		if l.has(i+1, digitByte) {
			return tokNumber, l.number(i)
		}
		return tokDot, i + 1
	case ';':
		return tokSemicolon, i + 1
	case '\'':
		if l.dialect == Postgres {
			return l.postgresString(i, l.backslashEscapes())
		}
		return l.quoted(tokString, i, l.backslashEscapes())
	case '"':
		if l.dialect == MySQL && l.mode&ansiQuotes == 0 {
			return l.quoted(tokString, i, l.backslashEscapes())
		}
		return l.quoted(tokQuoted, i, false)
	case '`':
		l.forked = true
		if l.dialect != Postgres {
			return l.quoted(tokQuoted, i, false)
		}
	case '[':
		l.forked = true
		if l.dialect == SQLite || l.mode&bracketQuotes != 0 {
			return l.through(tokQuoted, i+1, "]")
		}
	case '-':
		if l.at(i+1) == '-' {
			spaced := l.at(i+2) <= ' ' || l.at(i+2) == 0x7F
			l.forked = l.forked || !spaced
			if spaced || l.dialect != MySQL {
				return tokComment, l.lineEnd(i)
			}
		}
	case '#':
		l.forked = true
		if l.dialect == MySQL {
			return tokComment, l.lineEnd(i)
		}
	case '/':
		if l.at(i+1) == '*' {
			return l.blockComment(i)
		}
	case '$':
		return l.dollar(i)
	case '?':
		if l.has(i+1, digitByte) {
			l.forked = true
			if l.dialect == SQLite {
				return tokParam, skip(l.text, i+1, digitByte)
			}
		}
		return tokParam, i + 1
	case '@', ':':
		return l.sigil(i)
	case byteOrderMark[0]:
		// SQLite skips the mark and the others take it for a letter.
		if strings.HasPrefix(l.text[i:], byteOrderMark) {
			return tokStray, i + len(byteOrderMark)
		}
		return tokWord, skip(l.text, i, wordByte)
	default:
		if c < ' ' || c == 0x7F || c == '\\' {
			return tokStray, i + 1
		}
	}
	return tokSymbol, i + 1
}

// number returns the end of the number at i. It takes a trailing dot along, or the INTO of
// "SELECT 1. INTO t" would pass for a column name.
func (l *lexer) number(i int) int {
	i = l.digits(i)
	if l.at(i) == '.' {
		i = l.digits(i + 1)
	}
	if lower(l.at(i)) == 'e' {
		exp := i + 1
		if c := l.at(exp); c == '+' || c == '-' {
			exp++
		}
		if l.has(exp, digitByte) {
			return l.digits(exp)
		}
	}
	return i
}

// digits skips digits and the underscores that group them.
func (l *lexer) digits(i int) int {
	for l.has(i, digitByte) || l.at(i) == '_' && l.has(i+1, digitByte) {
		i++
	}
	return i
}

// sigil lexes what starts with the @ or : at i.
func (l *lexer) sigil(i int) (kind, int) {
	at := l.text[i] == '@'
	assigns := l.at(i+1) == '='
	named := l.has(i+1, wordByte)
	l.forked = l.forked || at || assigns || named
	switch {
	case l.dialect == MySQL && at:
		return tokVariable, i + 1
	case l.dialect == MySQL && assigns:
		return tokVariable, i + 2
	case l.dialect == SQLite && named:
		return tokParam, skip(l.text, i+1, wordByte)
	}
	return tokSymbol, i + 1
}

// dollar lexes what starts with the $ at i.
func (l *lexer) dollar(i int) (kind, int) {
	s := l.text
	digits := skip(s, i+1, digitByte)
	if digits > i+1 && !l.has(digits, wordByte) {
		return tokParam, digits
	}
	l.forked = true
	switch {
	case l.dialect == MySQL:
		return tokWord, skip(s, digits, wordByte)
	case l.dialect == SQLite:
		return tokParam, skip(s, digits, wordByte)
	case digits > i+1:
		return tokParam, digits
	}
	return l.dollarString(i)
}

// hasPrefixFold reports whether s starts with the lower-case prefix. Only ASCII letters fold, as in the
// servers: by Unicode's rules "ſelect" would be a keyword.
func hasPrefixFold(s, prefix string) bool {
	if len(s) < len(prefix) {
		return false
	}
	for i := 0; i < len(prefix); i++ {
		if lower(s[i]) != prefix[i] {
			return false
		}
	}
	return true
}

func equalFold(s, word string) bool { return len(s) == len(word) && hasPrefixFold(s, word) }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

func appendLower(dst []byte, s string) []byte {
	for i := 0; i < len(s); i++ {
		dst = append(dst, lower(s[i]))
	}
	return dst
}
