package debugpage

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

func TestResetForgetsAllThatCameBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		s.trade()
		s.observe()
		s.reset()
		s.wantText(t, "Let the service run", "not: Set ModeObserve", "not: RenameUser")

		s.bursts(1, 1, ms, flags)
		r := s.report(t, "")
		wantPrinted(t, []any{r.Statements[0].Repeats[3].Calls, r.Stats.Executions, r.Stats.Shared, r.Stats.BypassedBy}, "[0 0 0 map[observe:1]]")
		s.bursts(1, 1, ms, flags)
		wantPrinted(t, s.report(t, "").Statements[0].Repeats[3].Calls, "1")

		s.connector.SetMode(sqlcollapse.ModeAll)
		s.wantText(t, "What to do next Press Reset")
	})
}

func TestResetForgetsTheMissedEvictionsOfReadsThatBeginAlike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		long := "SELECT /* sqlcollapse max-age=1s tag=orders */ " + strings.Repeat("a_long_column, ", 100) + "id FROM orders"
		for _, where := range []string{"", " WHERE paid", "", " WHERE paid", ""} {
			s.bursts(1, 1, 0, long+where)
			time.Sleep(5 * time.Second)
		}
		wantPrinted(t, len(s.report(t, "").MissedEvictions), "2")
		s.reset()
		wantPrinted(t, len(s.report(t, "").MissedEvictions), "0")
	})
}

func TestEveryCounterOfStatsIsReset(t *testing.T) {
	var stats sqlcollapse.Stats
	counters := countersOf(&stats)
	var check func(reflect.Value)
	check = func(v reflect.Value) {
		for i := range v.NumField() {
			name, field := v.Type().Field(i).Name, v.Field(i)
			counter, ok := field.Addr().Interface().(*int64)
			if field.Kind() == reflect.Struct {
				check(field)
			} else if ok && slices.Contains(counters, counter) == strings.HasSuffix(name, "Bytes") {
				t.Errorf("countersOf is wrong about %s", name)
			}
		}
	}
	check(reflect.ValueOf(&stats).Elem())
}

func TestWritesAreNoReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		const write = "UPDATE stock SET units = 0 RETURNING units"
		_ = s.db.QueryRowContext(sqlcollapse.Bypass(t.Context()), write).Scan(new(any))
		s.bursts(1, 1, 0, "SELECT 1")
		s.connector.SetMode(sqlcollapse.ModeOff)
		s.bursts(1, 1, 0, "DELETE FROM stock RETURNING units")
		r := s.report(t, "")
		wantPrinted(t, []any{r.Total.Reads, r.Total.Executions, len(r.Writes)}, "[1 1 2]")
	})
}

func TestLongStatementsStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		columns := "SELECT " + strings.Repeat("a_long_column, ", 100)
		for _, rest := range []string{"id FROM users LIMIT 1", "id FROM users LIMIT 2", "id FROM teams LIMIT 1"} {
			s.bursts(1, 1, 0, columns+rest)
		}
		rows := s.report(t, "&sort=calls").Statements
		wantPrinted(t, []any{len(rows), rows[0].Calls, rows[0].Tables}, "[2 2 users]")
		s.wantText(t, "It reads teams.")
	})
}

func TestNamesSortWhateverTheirCase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openShop(t)
		for _, name := range []string{"Cherry", "banana", "Apple"} {
			s.bursts(1, 1, 0, "-- name: "+name+" :one\nSELECT 1")
		}
		wantPrinted(t, matches(`Apple|(banana)|Cherry`, s.text("/?sort=name")), "[ banana ]")
	})
}
