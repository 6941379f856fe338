package engine

import (
	"database/sql/driver"
	"strconv"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// Args are a statement's arguments as its caller gave them, before any driver has converted them.
type Args []driver.NamedValue

// text returns the usual text of the nth argument, counted from 1.
func (a Args) text(n int) (string, bool) { return argkey.Text(a[n-1].Value) }

func (a Args) appendText(dst []byte, n int) ([]byte, bool) {
	switch v := a[n-1].Value.(type) { // the usual ids need no allocation
	case int:
		return strconv.AppendInt(dst, int64(v), 10), true
	case int64:
		return strconv.AppendInt(dst, v, 10), true
	}
	text, ok := a.text(n)
	return append(dst, text...), ok
}
