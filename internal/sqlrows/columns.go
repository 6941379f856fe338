package sqlrows

import (
	"database/sql/driver"
	"reflect"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

// describedRows have all the methods that tell about columns.
type describedRows interface {
	driver.RowsColumnTypeScanType
	driver.RowsColumnTypeDatabaseTypeName
	driver.RowsColumnTypeLength
	driver.RowsColumnTypeNullable
	driver.RowsColumnTypePrecisionScale
}

// A column holds the driver's answers about one column, or database/sql's
// defaults where the driver has none.
type column struct {
	name, typeName           string
	scanType                 reflect.Type
	length, precision, scale int64

	hasLength, hasPrecision, nullable, hasNullable bool
}

// describe appends what rows say about their columns at this moment.
func describe(columns []column, rows driver.Rows, names []string) []column {
	r := driverutil.Rows{Rows: rows}
	for i, name := range names {
		c := column{name: name, scanType: r.ColumnTypeScanType(i), typeName: r.ColumnTypeDatabaseTypeName(i)}
		c.length, c.hasLength = r.ColumnTypeLength(i)
		c.nullable, c.hasNullable = r.ColumnTypeNullable(i)
		c.precision, c.scale, c.hasPrecision = r.ColumnTypePrecisionScale(i)
		columns = append(columns, c)
	}
	return columns
}

func columnsSize(columns []column) int64 {
	size := arraySize(columns)
	for i := range columns {
		size += allocated(len(columns[i].name)) + allocated(len(columns[i].typeName))
	}
	return size
}

// A ConnCache holds what captures on one real connection can reuse. Only the
// connection's holder may use it. The zero value is ready.
type ConnCache struct {
	pgx pgxscan.ConnTypes

	recent [8][]column // these never change, because results point to them
	oldest int

	// A capture uses these while it runs.
	columns []column
	row     []driver.Value
	cell    cellReader
}

// intern returns a list that equals columns in every field and never changes.
func (c *ConnCache) intern(columns []column) []column {
	if len(columns) == 0 {
		return []column{}
	}
	for _, known := range c.recent {
		if slices.Equal(known, columns) {
			return known
		}
	}
	columns = slices.Clone(columns)
	c.recent[c.oldest] = columns
	c.oldest = (c.oldest + 1) % len(c.recent)
	return columns
}
