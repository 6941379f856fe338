package sqlrows

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A pgxCapture is what a capture has yet to learn about pgx's rows.
type pgxCapture struct {
	guessed     []bool // by column: the OID comes from a name that several types may have
	knowsFormat bool
}

// startPgx finds the columns' types by their names. It reports false if a replay
// could not use one of them.
func (c *capture) startPgx(columns []column) bool {
	m := &c.cache.pgx
	m.open(c.conn)
	pgx, types := &pgxRows{oids: make([]uint32, len(columns))}, m.newTypes()
	pgx.types.Store(types)
	c.res.pgx, c.pgx.guessed = pgx, make([]bool, len(columns))
	for i := range columns {
		name := columns[i].typeName
		if same := slices.IndexFunc(columns[:i], func(c column) bool { return c.typeName == name }); same >= 0 {
			pgx.oids[i], c.pgx.guessed[i] = pgx.oids[same], c.pgx.guessed[same]
			continue
		}
		if oid, unregistered := parseOID(name); unregistered {
			pgx.oids[i] = oid
			continue
		}
		typ, builtIn := m.named(name)
		if c.pgx.guessed[i] = !builtIn; !typ.IsNil() {
			if pgx.oids[i] = oidOf(typ); !types.add(m, typ) {
				return false
			}
		}
	}
	return true
}

// parseOID reads an OID, which is what pgx calls a type that it does not know.
func parseOID(s string) (uint32, bool) {
	if s == "" || s[0] > '9' {
		return 0, false // this spares the common case ParseUint's error
	}
	oid, err := strconv.ParseUint(s, 10, 32)
	return uint32(oid), err == nil
}

// notePgxCell learns what a replay needs to know about column i of the current
// row. It reports false if a replay might scan the cell otherwise than pgx.
func (c *capture) notePgxCell(i int) bool {
	pgx, value := c.res.pgx, c.row[i]
	if value == nil {
		return true
	}
	if (c.pgx.guessed[i] || !c.pgx.knowsFormat && mayBeBinary(pgx.oids[i])) && !c.askPgx(i) {
		return false
	}
	switch v := value.(type) {
	case string:
		// pgx decodes an array, row, range or map of an unknown type by what was
		// given to RegisterDefaultPgType, which its API has no way to list.
		if v != "" && strings.IndexByte(`{(["`, v[0]) >= 0 {
			_, unregistered := parseOID(c.res.sets[0].columns[i].typeName)
			return !unregistered
		}
	case float64, time.Time:
		// The server's text for these depends on the session's settings.
		if pgx.allText {
			sent := new(sentText)
			if c.rows.(columnScanner).ScanColumn(scanContext{}, i, sent) != nil {
				return false
			}
			pgx.sent.put(len(c.res.cells)+i, string(*sent))
			c.heap += allocated(len(*sent))
		}
	}
	return true
}

// A sentText receives a column's text as the server sent it. Its method makes
// pgx fill it from the type map, which treats it as a string.
type sentText string

func (s *sentText) ScanBytes(b []byte) error {
	*s = sentText(b)
	return nil
}

// askPgx gets the OID and the format of column i, which is not NULL. pgx's driver
// tells them only in the error for a destination that nothing can fill. If that
// error reads otherwise than expected, askPgx reports false.
func (c *capture) askPgx(i int) bool {
	err := untraced(c.rows.(columnScanner)).ScanColumn(scanContext{}, i, new(chan int))
	if err == nil {
		return false
	}
	_, rest, _ := strings.Cut(err.Error(), " (OID ")
	number, rest, _ := strings.Cut(rest, ") in ")
	format, _, _ := strings.Cut(rest, " format into ")
	oid, ok := parseOID(number)
	if !ok || format != "text" && (format != "binary" || !mayBeBinary(oid)) {
		return false
	}
	pgx, m := c.res.pgx, &c.cache.pgx
	if mayBeBinary(oid) {
		pgx.allText, c.pgx.knowsFormat = format == "text", true
	}
	if !c.pgx.guessed[i] {
		return oid == pgx.oids[i]
	}
	pgx.oids[i], c.pgx.guessed[i] = oid, false
	return pgx.types.Load().add(m, lookUp(m.byOID, reflect.ValueOf(oid)))
}
