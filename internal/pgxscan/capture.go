package pgxscan

import (
	"database/sql/driver"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Source is pgx's rows, while they are being stored.
type Source interface {
	// Scan scans a column of the current row.
	Scan(column int, dest any) error

	// Probe is Scan where an error is expected, and must not be traced.
	Probe(column int, dest any) error
}

// A Capture fills a Rows while pgx's rows are being stored.
type Capture struct {
	rows   *Rows
	source Source
	conn   *ConnTypes

	columns     []capturedColumn
	knowsFormat bool
}

type capturedColumn struct {
	guessed      bool // its OID comes from a name that several types may have
	unregistered bool // pgx does not know its type
}

// Start finds the columns' types by their DatabaseTypeName. conn is pgx's own connection, and m belongs to it. Start
// returns nil if a replay could not use one of the types.
func Start(conn driver.Conn, m *ConnTypes, source Source, typeNames []string) *Capture {
	m.open(conn)
	types := m.newTypes()
	rows := &Rows{oids: make([]uint32, len(typeNames))}
	rows.types.Store(types)
	c := &Capture{rows: rows, source: source, conn: m, columns: make([]capturedColumn, len(typeNames))}
	for i, name := range typeNames {
		if same := slices.Index(typeNames[:i], name); same >= 0 {
			rows.oids[i] = rows.oids[same]
			c.columns[i] = c.columns[same]
			continue
		}
		if oid, ok := parseOID(name); ok {
			rows.oids[i] = oid
			c.columns[i].unregistered = true
			continue
		}
		typ, builtIn := m.named(name)
		c.columns[i].guessed = !builtIn
		if typ.IsNil() {
			continue
		}
		rows.oids[i] = oidOf(typ)
		if !types.add(m, typ) {
			return nil
		}
	}
	return c
}

// Rows returns what is being filled.
func (c *Capture) Rows() *Rows { return c.rows }

// parseOID reads an OID, which is what pgx calls a type that it does not know.
func parseOID(s string) (uint32, bool) {
	if s == "" || s[0] > '9' {
		return 0, false // this spares the common case ParseUint's error
	}
	oid, err := strconv.ParseUint(s, 10, 32)
	return uint32(oid), err == nil
}

// NoteCell learns what a replay needs to know about a cell of the current row. It reports false if a replay might scan
// the cell otherwise than pgx.
func (c *Capture) NoteCell(cell int, value driver.Value) bool {
	if value == nil {
		return true
	}
	column := c.rows.columnOf(cell)
	mustAsk := c.columns[column].guessed || !c.knowsFormat && mayBeBinary(c.rows.oids[column])
	if mustAsk && !c.learnOIDAndFormat(column) {
		return false
	}
	switch v := value.(type) {
	case string:
		// pgx decodes an array, row, range or map of an unknown type by what was
		// given to RegisterDefaultPgType, which its API has no way to list.
		if v != "" && strings.IndexByte(`{(["`, v[0]) >= 0 {
			return !c.columns[column].unregistered
		}
	case float64, time.Time:
		// The server's text for these depends on the session's settings.
		if c.rows.allText {
			sent := new(sentText)
			if c.source.Scan(column, sent) != nil {
				return false
			}
			c.rows.SetWire(cell, string(*sent))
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

// learnOIDAndFormat asks pgx about a column that is not NULL. pgx's driver tells them only in the error for a
// destination that nothing can fill. If that error reads otherwise than expected, it reports false.
func (c *Capture) learnOIDAndFormat(column int) bool {
	err := c.source.Probe(column, new(chan int))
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
	if mayBeBinary(oid) {
		c.rows.allText = format == "text"
		c.knowsFormat = true
	}
	if !c.columns[column].guessed {
		return oid == c.rows.oids[column]
	}
	c.rows.oids[column] = oid
	c.columns[column].guessed = false
	return c.rows.types.Load().add(c.conn, lookUp(c.conn.byOID, reflect.ValueOf(oid)))
}
