package sqltext

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

// Fingerprint returns a hash that is equal for texts which differ only in their values, the length of their lists of
// values, their comments, spacing and letter case. So it is also equal for a text and the form in which
// pg_stat_statements shows it. No literal or comment goes into it.
func (a *Analyzer) Fingerprint(text string) uint64 {
	l := lexer{text: text, dialect: a.firstReading()}
	m := newMask(text, a.dialect)
	shape := make([]byte, 0, 512)
	for t := l.nextCode(); t.kind != tokEnd; t = l.nextCode() {
		switch c := m.over(t); {
		case c == inComment, t.kind == tokSemicolon:
		case c == inLiteral, t.kind == tokParam, l.is(t, "true"), l.is(t, "false"), l.is(t, "null"):
			shape = appendValue(shape)
		default:
			shape = append(appendLower(shape, l.textOf(t)), ' ')
			shape = foldRows(shape)
		}
	}
	sum := sha256.Sum256(shape)
	return binary.LittleEndian.Uint64(sum[:])
}

// appendValue leaves out a value's sign, and all but the first value of a list.
func appendValue(shape []byte) []byte {
	shape = bytes.TrimSuffix(shape, []byte("- "))
	shape = bytes.TrimSuffix(shape, []byte("? , "))
	return append(shape, "? "...)
}

// foldRows leaves out all but the first row of a list.
func foldRows(shape []byte) []byte {
	const row, another = "( ? ) ", ", ( ? ) "
	if bytes.HasSuffix(shape, []byte(row+another)) {
		return shape[:len(shape)-len(another)]
	}
	return shape
}

// Fingerprint returns that of t's SQL.
func (t *Text) Fingerprint() uint64 {
	t.fingerprintOnce.Do(func() { t.fingerprint = t.analyzer.Fingerprint(t.SQL) })
	return t.fingerprint
}
