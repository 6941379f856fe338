package debugpage

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"slices"
)

const manual = "https://github.com/sqlcollapse/sqlcollapse/blob/main/docs/"

// script makes the Copy buttons work. A page that is served without TLS has no navigator.clipboard.
const script = `addEventListener("click", async ({target: button}) => {
  if (!button.matches("button.copy")) return;
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  const copied = document.execCommand("copy") || await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  button.onblur = () => button.textContent = "Copy";
})`

// securityPolicy lets no other script run.
var securityPolicy = func() string {
	sum := sha256.Sum256([]byte(script))
	return "default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
		"'; form-action 'self'; frame-ancestors 'self'"
}()

var (
	//go:embed page.html
	pageSource string

	//go:embed page.css
	style template.CSS
)

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"count":    count,
	"counted":  counted,
	"duration": duration,
	"inWords":  inWords,
	"percent":  percent,
	"sentence": sentence,
	"manual":   func(page string) string { return manual + page },
	"script":   func() template.JS { return script },
	"style":    func() template.CSS { return style },
}).Parse(pageSource))

// A view is what the page's address asks for.
type view struct {
	Sort     string
	NoStream bool // advise as if there could be no change stream
}

// Link returns the address of v, relative to the page.
func (v view) Link() string {
	if v.NoStream {
		return "?sort=" + v.Sort + "&stream=no"
	}
	return "?sort=" + v.Sort
}

// Other returns v with the other advice.
func (v view) Other() view { return view{v.Sort, !v.NoStream} }

// A column is a heading that sorts the table.
type column struct {
	Title, Class string
	View         view
}

// Columns returns the table's headings.
func (r *report) Columns() []column {
	by := func(order string) view { return view{order, r.View.NoStream} }
	return []column{
		{"Statement", "", by("name")},
		{"Database time", "", by("time")},
		{"Calls", "n", by("calls")},
		{"Shared", "n", by("shared")},
		{"Cached", "n", by("cached")},
		{"Executed", "n", by("executed")},
		{"Saving", "", by("saving")},
	}
}

// Reads returns the rows of the table. Writes have a list of their own.
func (r *report) Reads() (reads []*statement) {
	for i, s := range r.Statements {
		if !s.Write {
			reads = append(reads, &r.Statements[i])
		}
	}
	return reads
}

// SomeRough reports whether a read's time is not known.
func (r *report) SomeRough() bool {
	return slices.ContainsFunc(r.Statements, func(s statement) bool { return s.Rough && !s.Write })
}

// Width returns the time of s as a percentage of all the reads' time.
func (r *report) Width(s *statement) string {
	return fmt.Sprintf("%.1f", min(100*float64(s.Time)/float64(max(r.Total.Time, 1)), 100))
}

// SavedShare returns how much of the database time with nothing shared has been saved, or "" if that is not known.
func (t total) SavedShare() string {
	if !t.Spared.Time.Known() || !t.Spared.Time.plus(t.Executed.Time).Known() {
		return ""
	}
	return percent(t.Saved, plus(t.Time, t.Saved))
}

// Saves describes a part of the calls of s. It gives no time that is not known.
func (s *statement) Saves(part saving) string {
	calls := percent(part.Calls, s.Calls) + " of calls"
	if part.Time.Known() && part.Time.Guess > 0 {
		return calls + ", " + duration(part.Time.Guess)
	}
	return calls
}

// Age is MaxAge as a heading.
func (r repeats) Age() string {
	if r.MaxAge == 0 {
		return "at once"
	}
	return fmt.Sprint("within ", r.MaxAge.Seconds(), "\u00a0s")
}

// Advises reports whether the steps have savings from ModeObserve.
func (r *report) Advises() bool { return r.observing() && r.Total.Reads > 0 }

// CouldUseExtension reports whether pg_stat_statements would give the times that are not known.
func (r *report) CouldUseExtension() bool { return r.server.walLevel != "" && !r.ServerTimes }
