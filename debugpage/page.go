package debugpage

import (
	_ "embed"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"count":    count,
	"duration": duration,
	"explain":  func(r sqlcollapse.Reason) string { return explanations[r] },
}).Parse(pageSource))

var explanations = map[sqlcollapse.Reason]string{
	sqlcollapse.ReasonModeOff:     "The mode is ModeOff.",
	sqlcollapse.ReasonObserve:     "It could be shared, but the mode is ModeObserve.",
	sqlcollapse.ReasonBypass:      "It is under Bypass, or its comment says off.",
	sqlcollapse.ReasonWrite:       "It is not a query.",
	sqlcollapse.ReasonPinned:      "It is in a transaction, or on a sql.Conn that has run something alone.",
	sqlcollapse.ReasonBadOption:   "Its comment is not understood, or an option has a negative duration.",
	sqlcollapse.ReasonBadTag:      "A tag is malformed, lacks its argument, or is past a limit.",
	sqlcollapse.ReasonUnsafe:      "It locks, varies or depends on its connection.",
	sqlcollapse.ReasonUnknownFunc: "It calls a function that might write. If that only reads, list it in Config.ReadOnlyFuncs.",
	sqlcollapse.ReasonScope:       "Its scope is missing, or it has two that disagree.",
	sqlcollapse.ReasonArgument:    "An argument cannot be compared exactly.",
	sqlcollapse.ReasonOversize:    "Its result outgrew Config.MaxResultBytes, or lately could not be shared.",
	sqlcollapse.ReasonUncopyable:  "Its result holds a value that cannot be copied.",
	sqlcollapse.ReasonBufferFull:  "The results being read had reached Config.MaxBufferedBytes.",
	sqlcollapse.ReasonMaxWaiters:  "Config.MaxWaiters calls were waiting already.",
	sqlcollapse.ReasonMaxWait:     "It had waited for Config.MaxWait.",
}

// Total adds up the statements that the table holds. What one that diverged could save is not on offer.
func (r *report) Total() (total statement) {
	for _, s := range r.Statements {
		total.Saved = plus(total.Saved, s.Saved)
		if s.Diverged == 0 {
			total.CouldSave = plus(total.CouldSave, s.CouldSave)
		}
	}
	return total
}

// Diverged returns the statements whose twins got different rows with no write between.
func (r *report) Diverged() []statement {
	return slices.DeleteFunc(slices.Clone(r.Statements), func(s statement) bool { return s.Diverged == 0 })
}

// Inconclusive returns the other statements whose twins got different rows.
func (r *report) Inconclusive() []statement {
	return slices.DeleteFunc(slices.Clone(r.Statements), func(s statement) bool { return s.Inconclusive == 0 || s.Diverged > 0 })
}

// Tone returns the CSS class of the time that s could save.
func (s statement) Tone() string { return [...]string{"could", "unsure", "bad"}[s.doubt()] }

// Width returns d as a percentage of the longest bar.
func (r *report) Width(d time.Duration) string {
	return fmt.Sprintf("%.1f", 100*float64(d)/float64(max(r.Statements[0].worth(), 1)))
}

// count groups the digits of an int or int64 in threes.
func count(n any) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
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
	return strconv.FormatFloat(float64(d)/float64(unit), 'f', 1, 64) + " " + name
}
