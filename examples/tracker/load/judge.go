package load

import (
	"fmt"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

// How long after a write a read may still miss it. On the instance that made the write, it may not.
const (
	otherInstanceLag = time.Second      // a tag is evicted everywhere by then
	dashboardLag     = 10 * time.Second // its max-age
)

// A Sighting is a row in an answer, beside a write to that row.
type Sighting struct {
	Path, Kind string // of the request, and of the row
	OwnWrite   bool   // the instance that answered has made the write

	// Slowest is the longest that an answer with such rows took. max-age counts from when a result arrived, and its rows
	// are older by as long as the query took.
	Slowest time.Duration
}

// A Lag says how long after the write the row may still miss it.
type Lag func(Sighting) time.Duration

// asWritten is the Lag of the service with its own marks.
func asWritten(s Sighting) time.Duration {
	switch {
	case s.Kind == dashboard:
		return dashboardLag + s.Slowest
	case s.OwnWrite:
		return 0
	}
	return otherInstanceLag
}

// A Verdict says whether the answers were right.
type Verdict struct {
	Rows    int    // that were checked
	Changed int    // of Rows, those that had to show a write of this run
	Foreign int    // of Rows, those of another tenant
	Stale   int    // of Changed, those that did not
	Example string // the first wrong row
}

// A subject is something that writes change.
type subject struct {
	kind string
	id   int64
}

const dashboard = "dashboard"

// A row is a subject as one answer showed it. Each write raises its version.
type row struct {
	subject
	tenant, version int64
}

const byWorker = -1

type write struct {
	row
	instance int       // or byWorker
	done     time.Time // when its caller learned that it had committed
}

// judge holds each row of each answer against its tenant, and against the writes that were done before it was asked for.
func judge(answers []answer, events []write, lag Lag) (v Verdict) {
	writes := map[subject][]write{}
	for _, w := range events {
		writes[w.subject] = append(writes[w.subject], w)
	}
	slowest := map[string]time.Duration{}
	for _, a := range answers {
		for _, r := range rowsOf(a.page) {
			if a.method == "POST" {
				writes[r.subject] = append(writes[r.subject], write{r, a.instance, a.received})
			} else {
				slowest[r.kind] = max(slowest[r.kind], a.received.Sub(a.sent))
			}
		}
	}

	wrong := func(count *int, a answer, format string, args ...any) {
		if *count++; v.Example == "" {
			v.Example = fmt.Sprintf("%s %s for tenant %d showed ", a.method, a.path, a.tenant) + fmt.Sprintf(format, args...)
		}
	}
	for _, a := range answers {
		for _, r := range rowsOf(a.page) {
			if v.Rows++; r.tenant != a.tenant {
				wrong(&v.Foreign, a, "%s %d of tenant %d", r.kind, r.id, r.tenant)
			}
			due := newestDue(writes[r.subject], a, lag, slowest[r.kind])
			if due.version == 0 {
				continue
			}
			if v.Changed++; r.version < due.version {
				wrong(&v.Stale, a, "version %d of %s %d, %v after version %d was written",
					r.version, r.kind, r.id, a.sent.Sub(due.done).Round(time.Millisecond), due.version)
			}
		}
	}
	return v
}

// newestDue returns the last of the writes that a has to show.
func newestDue(writes []write, a answer, lag Lag, slowest time.Duration) (newest write) {
	for _, w := range writes {
		due := w.done.Add(lag(Sighting{a.path, w.kind, w.instance == a.instance, slowest}))
		if w.version > newest.version && a.sent.After(due) {
			newest = w
		}
	}
	return newest
}

func rowsOf(p service.Page) (rows []row) {
	if s := p.Settings; s.TenantID != 0 {
		rows = append(rows, row{subject{"settings", s.TenantID}, s.TenantID, s.Version})
	}
	if p.Project.ID != 0 {
		rows = append(rows, row{subject{"project", p.Project.ID}, p.Project.TenantID, 0})
	}
	for _, i := range p.Issues {
		rows = append(rows, row{subject{"issue", i.ID}, i.TenantID, i.Version})
	}
	for _, u := range p.Users {
		rows = append(rows, row{subject{"user", u.ID}, u.TenantID, u.Version})
	}
	for _, i := range p.Invoices {
		rows = append(rows, row{subject{"invoice", i.ID}, i.TenantID, 0})
	}
	var lastEvent int64
	for _, a := range p.Activity {
		lastEvent = max(lastEvent, a.LastEvent)
	}
	for _, a := range p.Activity {
		rows = append(rows, row{subject{dashboard, a.TenantID}, a.TenantID, lastEvent})
	}
	return rows
}
