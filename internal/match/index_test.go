package match

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

var table = &changes.Table{ID: 7, Columns: []string{"a", "b", "c", "d"}}

// A row has a text for each of table's columns. The empty one stands for NULL.
type row []string

func randomRow(r *rand.Rand) row {
	made := make(row, len(table.Columns))
	for i := range made {
		made[i] = []string{"", "1", "2", "3"}[r.IntN(4)]
	}
	return made
}

// sent returns the row as a stream has it that sends only its first columns.
func (r row) sent(columns int) (values []changes.Value) {
	for i, text := range r {
		switch {
		case i >= columns:
			values = append(values, changes.Unknown)
		case text == "":
			values = append(values, changes.Null)
		default:
			values = append(values, changes.ValueOf([]byte(text)))
		}
	}
	return values
}

// A read is a scan with the values that one call allows in some of its columns.
type read struct {
	plan.Scan
	allowed map[string][]string
}

func randomRead(r *rand.Rand, inOldRow int) *read {
	rd := &read{Scan: plan.Scan{Table: table.ID}, allowed: make(map[string][]string)}
	for _, i := range r.Perm(len(table.Columns)) {
		column := table.Columns[i]
		switch r.IntN(4) {
		case 0:
			continue
		case 1, 2:
			rd.Conditions = append(rd.Conditions, plan.Condition{Column: column, InOldRow: i < inOldRow})
			if r.IntN(5) > 0 {
				rd.allowed[column] = []string{strconv.Itoa(1 + r.IntN(3)), strconv.Itoa(1 + r.IntN(3))}
			}
		}
		rd.Columns = append(rd.Columns, column)
	}
	return rd
}

// result returns what the read shows of a row, which may be nil.
func (rd *read) result(r row) (cells []string) {
	if r == nil {
		return nil
	}
	for column, allowed := range rd.allowed {
		if !slices.Contains(allowed, r[slices.Index(table.Columns, column)]) {
			return nil
		}
	}
	cells = []string{"found"}
	for _, column := range rd.Columns {
		cells = append(cells, r[slices.Index(table.Columns, column)])
	}
	return cells
}

func (rd *read) dependencies(p *period) *Dependencies {
	s := newScan(&rd.Scan)
	var known int
	var values [][]string
	for i, c := range s.conditions {
		if allowed, ok := rd.allowed[c.Column]; ok {
			known |= 1 << i
			values = append(values, allowed)
		}
	}
	return &Dependencies{period: p, links: s.appendLinks(nil, &p.index, known, values)}
}

func TestEvictsAllThatChangedAndWithWholeOldRowsNothingElse(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	m := &Matcher{clock: clock.New()}
	p := new(period)
	changed := 0
	for range 5000 {
		inOldRow := r.IntN(len(table.Columns) + 1)
		rd := randomRead(r, inOldRow)
		before, after := randomRow(r), randomRow(r)
		switch r.IntN(4) {
		case 0:
			before = nil
		case 1:
			after = nil
		case 2:
			copy(after[1:], before[1:])
		}
		d := rd.dependencies(p)
		d.Hold()
		sentAt := m.clock.Tick()
		p.index.apply(&changes.Batch{Rows: []changes.Row{
			{Table: table, Old: before.sent(inOldRow), New: after.sent(len(table.Columns))},
		}}, m.clock)
		evicted := m.hasChanged(d, sentAt)
		d.Release()

		differs := !slices.Equal(rd.result(before), rd.result(after))
		if differs && !evicted || evicted && !differs && inOldRow == len(table.Columns) {
			t.Fatalf("%+v, from %q to %q with %d old columns: evicted is %v", rd, before, after, inOldRow, evicted)
		}
		if differs {
			changed++
		}
	}
	if changed < 500 {
		t.Errorf("only %d results changed", changed)
	}
	if left := len(p.index.records); left != 0 {
		t.Errorf("%d records are left", left)
	}
}
