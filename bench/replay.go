package main

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"math"
	"time"
)

const (
	wideRows  = 1000
	wideQuery = "SELECT id, total, stock, price, weight, active, created, name, summary, digest FROM wide ORDER BY id"
	summary   = "a line of text that is about as long as a short description"
)

var epoch = time.Unix(1_700_000_000, 0)

// A wideRow has the common kinds of column. Table wide has the same rows as wideTable.
type wideRow struct {
	id, total, stock int64
	price, weight    float64
	active           bool
	created          time.Time
	name, summary    string
	digest           sql.RawBytes
}

func wideTable() (table []wideRow, values [][]driver.Value) {
	for i := range int64(wideRows) {
		name := names[i%int64(len(names))]
		r := wideRow{
			i, i * 1_000_003, i % 7, float64(i) / 4, float64(i) * 1.5, i%2 == 0,
			epoch.Add(time.Duration(i) * time.Second), name, summary, []byte(name),
		}
		table = append(table, r)
		values = append(values, []driver.Value{
			r.id, r.total, r.stock, r.price, r.weight, r.active, r.created, r.name, r.summary, []byte(r.digest),
		})
	}
	return table, values
}

func (r *wideRow) equal(o *wideRow) bool {
	return r.id == o.id && r.total == o.total && r.stock == o.stock && r.price == o.price &&
		r.weight == o.weight && r.active == o.active && r.created.Equal(o.created) &&
		r.name == o.name && r.summary == o.summary && bytes.Equal(r.digest, o.digest)
}

// replay has a kept result stand for a waiter's, since both are read in the same way. The contender
// "sqlcollapse" executes, stores and replays each time. The other peers hand out Go values, and have no rows.
func replay(s size) workload {
	table, values := wideTable()
	added := excess(oursKept, floor, allocsPerCall)
	return workload{
		name:       "replay",
		title:      "reading " + commas(wideRows) + " rows of 10 columns, from PostgreSQL or from a replay",
		rounds:     serialRounds,
		contenders: []contender{bare, otel, ours, oursKept, floor},
		metrics:    costMetrics,
		base:       bare.name,
		targets: []target{compared(ours, bare, timePerCall, atMost, 1.1), compared(bare, oursKept, timePerCall, atLeast, 3), {
			name:     oursKept.name + " − floor, allocs/row",
			figure:   func(r round) float64 { return math.Round(10*added(r)/wideRows) / 10 }, // not the call's few
			relation: atMost, limit: 1,                                                       // boxing the reader's own copy of the bytes
		}},
		query: wideQuery,
		rows:  values,
		prepare: func(c *client) turn {
			return c.repeat(s, func() error { return readWide(c.mark(context.Background()), c.db, table) })
		},
	}
}

func readWide(ctx context.Context, db *sql.DB, want []wideRow) error {
	rows, err := db.QueryContext(ctx, wideQuery)
	if err != nil {
		return err
	}
	defer rows.Close()
	var r wideRow
	dest := []any{&r.id, &r.total, &r.stock, &r.price, &r.weight, &r.active, &r.created, &r.name, &r.summary, &r.digest}
	n := 0
	for ; rows.Next(); n++ {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if n < len(want) && !r.equal(&want[n]) {
			return fmt.Errorf("wrong row %d: %+v", n, r)
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if n != len(want) {
		return fmt.Errorf("wrong number of rows: %d, not %d", n, len(want))
	}
	return nil
}
