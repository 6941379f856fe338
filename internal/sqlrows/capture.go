package sqlrows

import (
	"context"
	"database/sql/driver"
	"io"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

// Capture reads rows, which came from conn, to their end and closes them. If
// they cannot be replayed, or stored within maxBytes (zero means no limit) and
// b, it leaves them open and returns a Stream. Exactly one result is non-nil.
//
// When ctx ends, its error ends the rows. A panic in the driver goes on, with
// nothing left charged to b.
func Capture(ctx context.Context, conn driver.Conn, cache *ConnCache, rows driver.Rows, maxBytes int64, b *Budget) (*Result, *Stream) {
	conn, driverPath := driverOf(conn)
	rule := ruleOf(driverPath, rows)
	if rule == unknownRule {
		return nil, &Stream{Obstacle: Uncopyable, live: rows}
	}
	if cache == nil {
		cache = new(ConnCache)
	}
	res := newResult(b)
	res.rule = rule
	res.fromPgx = driverPath == pgxPath
	c := capture{builder: builder{res: res, maxBytes: maxBytes}, conn: conn, cache: cache, rows: rows}
	returned := false
	defer func() {
		clear(c.row)
		if !returned {
			res.Release()
		}
	}()

	if cause := c.readSets(ctx, typesMayVary(driverPath)); cause != 0 {
		returned = true
		return nil, &Stream{Obstacle: cause, buffered: res, live: rows, rowUnstored: c.rowUnstored, row: slices.Clone(c.row)}
	}
	res.closeErr = rows.Close()
	returned = true
	return res, nil
}

type capture struct {
	builder
	conn  driver.Conn
	cache *ConnCache
	rows  driver.Rows
	row   []driver.Value // the driver's current row, in the driver's memory

	rowUnstored bool // row was read, and could not be stored

	pgx      *pgxscan.Capture   // only under pgxRule
	variants map[column]*column // each distinct value in the result's cellTypes
}

func (c *capture) readSets(ctx context.Context, typesMayVary bool) Obstacle {
	r := c.res
	sets, _ := c.rows.(driver.RowsNextResultSet)
	for {
		if cause := c.readSet(ctx, typesMayVary); cause != 0 {
			return cause
		}
		if r.nextErr != nil || sets == nil || !sets.HasNextResultSet() {
			return 0
		}
		r.sets[len(r.sets)-1].more = true
		if err := sets.NextResultSet(); err != nil {
			if err != io.EOF {
				r.setErr = err
			}
			return 0
		}
	}
}

func (c *capture) readSet(ctx context.Context, typesMayVary bool) Obstacle {
	r, cache := c.res, c.cache
	names := c.rows.Columns()
	clear(c.row)
	cache.row = slices.Grow(cache.row[:0], len(names))
	c.row = cache.row[:len(names):len(names)]

	var columns []column
	if names != nil {
		cache.columns = describe(cache.columns[:0], c.rows, names)
		columns = cache.intern(cache.columns)
	}
	if cause := c.addSet(columns); cause != 0 {
		return cause
	}
	if r.rule == pgxRule && !c.startPgx(columns) {
		return Uncopyable
	}

	done := ctx.Done()
	for {
		select {
		case <-done:
			r.nextErr = ctx.Err()
			return 0
		default:
		}
		if err := c.next(); err != nil {
			if err != io.EOF {
				r.nextErr = err
			}
			return 0
		}
		if typesMayVary {
			c.noteTypes(columns, names)
		}
		cause := Uncopyable
		if r.rule == nextRule || c.scanRow() {
			cause = c.addRow(c.row)
		}
		if cause != 0 {
			c.rowUnstored = true
			return cause
		}
	}
}

// next advances the rows with the method that database/sql would call.
func (c *capture) next() error {
	if c.res.rule == nextRule {
		return c.rows.Next(c.row)
	}
	return c.rows.(columnScanner).NextRow()
}

// scanRow fills row through ScanColumn. It reports false if a cell fails, since
// the driver might still scan that cell into another destination.
func (c *capture) scanRow() bool {
	rows, cell := c.rows.(columnScanner), &c.cache.cell
	for i := range c.row {
		err := rows.ScanColumn(scanContext{}, i, cell)
		c.row[i] = cell.value
		cell.value = nil
		if err != nil || c.pgx != nil && !c.pgx.NoteCell(len(c.res.cells)+i, c.row[i]) {
			return false
		}
	}
	return true
}

// A cellReader is a sql.Scanner that takes the driver's value without a copy.
type cellReader struct{ value any }

func (c *cellReader) Scan(v any) error {
	c.value = v
	return nil
}

// noteTypes records where the current row's column types differ from its set's.
func (c *capture) noteTypes(columns []column, names []string) {
	c.cache.columns = describe(c.cache.columns[:0], c.rows, names)
	for i, now := range c.cache.columns {
		if now == columns[i] {
			continue
		}
		if c.variants == nil {
			c.variants = map[column]*column{}
		}
		if c.variants[now] == nil {
			variant := []column{now}
			c.variants[now] = &variant[0]
			c.heap += columnsSize(variant)
		}
		c.res.cellTypes.put(len(c.res.cells)+i, c.variants[now])
	}
}
