package engine

import (
	"database/sql/driver"
	"strconv"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// Args are a statement's arguments as its caller gave them, before any driver has converted them.
type Args []driver.NamedValue

// text returns the text of the nth argument, counted from 1.
func (a Args) text(n int) (string, bool) { return argkey.Text(a[n-1].Value) }

// appendOnlySpelling appends the text of the nth argument, if that is one value which is spelt the usual way.
func (a Args) appendOnlySpelling(dst []byte, n int) ([]byte, bool) {
	switch v := a[n-1].Value.(type) { // the usual ids need no allocation
	case int:
		return strconv.AppendInt(dst, int64(v), 10), true
	case int64:
		return strconv.AppendInt(dst, v, 10), true
	}
	text, ok := a.text(n)
	if !ok || len(text) > maxTagBytes || !argkey.HasOneSpelling(a[n-1].Value, text) {
		return dst, false
	}
	return append(dst, text...), true
}
