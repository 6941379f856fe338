package debugpage

import (
	_ "embed"
	"fmt"
	"html/template"
	"reflect"
	"strconv"
	"time"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"count":    count,
	"duration": duration,
	"percent":  percent,
}).Parse(pageSource))

// A column is a heading that sorts the table.
type column struct {
	Sort, Title, Class string
	Current            bool
}

// Columns returns the table's headings.
func (r *report) Columns() []column {
	columns := []column{
		{Sort: "name", Title: "Statement"}, {Sort: "time", Title: "Database time"},
		{Sort: "calls", Title: "Calls", Class: "n"}, {Sort: "shared", Title: "Shared", Class: "n"},
		{Sort: "cached", Title: "Cached", Class: "n"}, {Sort: "executed", Title: "Executed", Class: "n"},
		{Sort: "saving", Title: "Saving"},
	}
	for i := range columns {
		columns[i].Current = columns[i].Sort == r.Sort
	}
	return columns
}

// Width returns d as a percentage of all the reads' time.
func (r *report) Width(d time.Duration) string {
	return fmt.Sprintf("%.1f", min(100*float64(d)/float64(max(r.Total.Worth(), 1)), 100))
}

// Rest is the part of s's bar that no mark has saved or would save.
func (s statement) Rest() time.Duration { return max(s.Time-s.CouldSave, 0) }

// Writes reports whether s is no read, and so no part of the totals.
func (s statement) Writes() bool { return s.reads() == 0 }

// Age is MaxAge as a heading.
func (r repeats) Age() string {
	if r.MaxAge == 0 {
		return "in flight"
	}
	return fmt.Sprint(r.MaxAge.Seconds(), "\u00a0s")
}

// count groups the digits of an int or int64 in threes.
func count(n any) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// percent takes two counts or two durations.
func percent(part, whole any) string {
	p := 100 * float64(reflect.ValueOf(part).Int()) / float64(max(reflect.ValueOf(whole).Int(), 1))
	switch {
	case 0 < p && p < 1:
		return "<1%"
	case 99 < p && p < 100:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", p)
}

func duration(d time.Duration) string {
	unit, name := time.Millisecond, "ms"
	switch {
	case d >= time.Hour:
		unit, name = time.Hour, "h"
	case d >= time.Minute:
		unit, name = time.Minute, "min"
	case d >= time.Second:
		unit, name = time.Second, "s"
	}
	decimals := 1
	if d >= 100*unit {
		decimals = 0
	}
	return strconv.FormatFloat(float64(d)/float64(unit), 'f', decimals, 64) + "\u00a0" + name
}
