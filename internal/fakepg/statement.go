package fakepg

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
)

// A statement is as much as the server understands of a text.
type statement struct {
	sql      string
	words    string // the text in lower case, without comments and strings
	params   int
	columns  []uint32    // the OIDs of their types
	prepared driver.Stmt // nil unless it has a name
}

var parameter = regexp.MustCompile(`\$\d+`)

// code returns sql with spaces in place of its comments and strings. It does not use the library's own scanner, so
// that a fault there cannot hide itself.
func code(sql string) string {
	out := []byte(sql)
	for i := 0; i < len(sql); i++ {
		for _, marks := range [...][2]string{{"/*", "*/"}, {"--", "\n"}, {"'", "'"}} {
			if sql[i] != marks[0][0] || !strings.HasPrefix(sql[i:], marks[0]) {
				continue
			}
			_, rest, _ := strings.Cut(sql[i+len(marks[0]):], marks[1])
			end := len(sql) - len(rest)
			copy(out[i:end], strings.Repeat(" ", end-i))
			i = end - 1
			break
		}
	}
	return string(out)
}

// split returns the statements of a simple query.
func split(sql string) (texts []string) {
	start := 0
	for part := range strings.SplitSeq(code(sql), ";") {
		if strings.TrimSpace(part) != "" {
			texts = append(texts, strings.TrimSpace(sql[start:start+len(part)]))
		}
		start += len(part) + 1
	}
	return texts
}

func (s *Server) read(sql string) *statement {
	st := &statement{sql: sql, words: strings.ToLower(strings.Trim(code(sql), "; \t\r\n"))}
	for _, p := range parameter.FindAllString(st.words, -1) {
		n, _ := strconv.Atoi(p[1:]) // these are digits
		st.params = max(st.params, n)
	}
	for _, value := range s.Sample(sql) {
		st.columns = append(st.columns, oidOf(value))
	}
	return st
}

func (st *statement) verb() string {
	verb, _, _ := strings.Cut(st.words, " ")
	return verb
}

func oidOf(value driver.Value) uint32 {
	switch value.(type) {
	case int64:
		return pgtype.Int8OID
	case float64:
		return pgtype.Float8OID
	case bool:
		return pgtype.BoolOID
	case []byte:
		return pgtype.ByteaOID
	case time.Time:
		return pgtype.TimestamptzOID
	}
	return pgtype.TextOID
}

// argument guesses from a parameter's text whether it was an int64, a []byte or a string.
func argument(text []byte) driver.Value {
	if text == nil {
		return nil
	}
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n
	}
	if digits, ok := strings.CutPrefix(string(text), `\x`); ok {
		if b, err := hex.DecodeString(digits); err == nil {
			return b
		}
	}
	return string(text)
}

// A portal is a statement with its arguments, and the formats in which the client wants the columns.
type portal struct {
	*statement
	args    []driver.NamedValue
	formats []int16
}

func (p portal) format(column int) int16 {
	switch len(p.formats) {
	case 0:
		return pgtype.TextFormatCode
	case 1:
		return p.formats[0]
	}
	return p.formats[column]
}

func (p portal) description() pgproto3.BackendMessage {
	if len(p.columns) == 0 {
		return &pgproto3.NoData{}
	}
	fields := make([]pgproto3.FieldDescription, len(p.columns))
	for i, oid := range p.columns {
		fields[i] = pgproto3.FieldDescription{
			Name: fmt.Append(nil, "c", i+1), DataTypeOID: oid, DataTypeSize: -1, TypeModifier: -1, Format: p.format(i),
		}
	}
	return &pgproto3.RowDescription{Fields: fields}
}

func (p portal) encode(types *pgtype.Map, values []driver.Value) (*pgproto3.DataRow, error) {
	if len(values) > len(p.columns) {
		return nil, fmt.Errorf("fakepg: a row has %d values, and the sample for %q has %d", len(values), p.sql, len(p.columns))
	}
	cells := make([][]byte, len(p.columns))
	for i, value := range values {
		if text, ok := value.(string); ok && p.columns[i] == pgtype.ByteaOID {
			value = []byte(text)
		}
		var err error
		if cells[i], err = types.Encode(p.columns[i], p.format(i), value, []byte{}); err != nil {
			return nil, err
		}
	}
	return &pgproto3.DataRow{Values: cells}, nil
}
