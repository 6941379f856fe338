package sqltext

import (
	"strings"
	"unicode"
)

const maxQueryName = 128

// queryName finds sqlc's "name: GetUser :one" among the comments that lead a text. It insists on the command
// after the name, since any other comment may hold data that must not be shown.
func queryName(text string, d Dialect) string {
	l := lexer{text: text, dialect: d}
	for t := l.next(); t.kind == tokComment || t.kind == tokHint; t = l.next() {
		s, ok := strings.CutPrefix(commentBody(l.textOf(t)), "name:")
		s = trimSpace(s)
		n := skip(s, 0, letterByte|digitByte)
		if ok && n <= maxQueryName && strings.HasPrefix(trimSpace(s[n:]), ":") && !strings.ContainsFunc(s[:n], notInName) {
			return strings.Clone(s[:n])
		}
	}
	return ""
}

func notInName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
