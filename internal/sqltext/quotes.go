package sqltext

import "strings"

// The lexer's methods for tokens with delimiters: strings, quoted names and comments. Each takes the index
// of the opening delimiter and returns the token's kind and end.

// runOut ends a token whose closing delimiter is missing.
func (l *lexer) runOut() (kind, int) {
	l.unterminated = true
	return tokUnterminated, len(l.text)
}

// backslashEscapes reports whether a backslash in a plain string escapes the next byte.
func (l *lexer) backslashEscapes() bool {
	if l.mode&otherBackslash != 0 {
		return l.dialect == Postgres
	}
	return l.dialect == MySQL
}

// through ends a token with the first closer from i on.
func (l *lexer) through(k kind, i int, closer string) (kind, int) {
	n := strings.Index(l.text[i:], closer)
	if n < 0 {
		return l.runOut()
	}
	return k, i + n + len(closer)
}

// quoted lexes a token in which a doubled quote stands for one, and a backslash escapes if escapes is set.
func (l *lexer) quoted(k kind, i int, escapes bool) (kind, int) {
	s := l.text
	quote := s[i]
	for i++; i < len(s); i++ {
		switch s[i] {
		case quote:
			if l.at(i+1) != quote {
				return k, i + 1
			}
			i++
		case '\\':
			l.forked = true
			if escapes {
				i++
			}
		}
	}
	return l.runOut()
}

// postgresString lexes a string together with those that continue it on later lines.
func (l *lexer) postgresString(i int, escapes bool) (kind, int) {
	for {
		k, end := l.quoted(tokString, i, escapes)
		broken := false
		i = end
		for {
			if c := l.at(i); byteClass[c] == spaceByte {
				broken = broken || c == '\n' || c == '\r'
				i++
			} else if c == '-' && l.at(i+1) == '-' {
				i = l.lineEnd(i)
			} else {
				break
			}
		}
		if !broken || l.at(i) != '\'' {
			l.reread += i - end
			return k, end
		}
		l.forked = true
	}
}

// dollarString lexes $tag$…$tag$, or else a lone dollar sign.
func (l *lexer) dollarString(i int) (kind, int) {
	s := l.text
	end := skip(s, i+1, letterByte|digitByte)
	if l.at(end) != '$' {
		l.reread += end - i - 1
		return tokSymbol, i + 1
	}
	// A tag has no dollar sign inside, so each comparison fails by the next one and the search is linear.
	tag := s[i : end+1]
	for i = end + 1; ; i++ {
		n := strings.IndexByte(s[i:], '$')
		if n < 0 {
			return l.runOut()
		}
		i += n
		if strings.HasPrefix(s[i:], tag) {
			return tokString, i + len(tag)
		}
	}
}

// lineEnd returns the end of the line comment at i.
func (l *lexer) lineEnd(i int) int {
	s := l.text
	for ; i < len(s) && s[i] != '\n'; i++ {
		if s[i] == '\r' && l.dialect == Postgres {
			l.forked = l.forked || l.at(i+1) != '\n'
			break
		}
	}
	return i
}

func (l *lexer) blockComment(i int) (kind, int) {
	i += len("/*")
	k := tokComment
	switch c := l.at(i); {
	case c == '+':
		k = tokHint
	case c == '!', c == 'M' && l.at(i+1) == '!':
		l.forked = true
		if l.dialect == MySQL {
			k = tokExecutable
		}
	}
	if l.dialect != Postgres {
		return l.through(k, i, "*/")
	}
	s := l.text
	for depth := 1; i+1 < len(s); i++ {
		switch {
		case s[i] == '*' && s[i+1] == '/':
			i++
			depth--
			if depth == 0 {
				return k, i + 1
			}
		case s[i] == '/' && s[i+1] == '*':
			l.forked = true
			i++
			depth++
		}
	}
	return l.runOut()
}

// commentBody returns a comment without its delimiters, their decorative repeats, and white space.
func commentBody(comment string) string {
	if comment[0] == '/' {
		return trimSpace(strings.Trim(comment[2:len(comment)-2], "*"))
	}
	return trimSpace(strings.TrimLeft(comment, comment[:1]))
}

func trimSpace(s string) string { return trimTrailingSpace(s[skip(s, 0, spaceByte):]) }

func trimTrailingSpace(s string) string {
	for s != "" && byteClass[s[len(s)-1]] == spaceByte {
		s = s[:len(s)-1]
	}
	return s
}
