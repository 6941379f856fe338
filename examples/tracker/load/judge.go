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

type write struct {
	row
	instance int
	done     time.Time // when its caller learned that it had committed
}

// judge holds each row of each answer against its tenant, and against the writes that were done before it was asked for.
func judge(answers []answer, events []write) (v Verdict) {
	writes := map[subject][]write{}
	for _, w := range events {
		writes[w.subject] = append(writes[w.subject], w)
	}
	// max-age counts from when a result arrived, and its rows are older by as long as the query took.
	var slowestDashboard time.Duration
	for _, a := range answers {
		if a.method == "POST" {
			for _, r := range rowsOf(a.page) {
				writes[r.subject] = append(writes[r.subject], write{r, a.instance, a.received})
			}
		} else if a.page.Activity != nil {
			slowestDashboard = max(slowestDashboard, a.received.Sub(a.sent))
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
			due := newestDue(writes[r.subject], a, slowestDashboard)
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
func newestDue(writes []write, a answer, slowestDashboard time.Duration) (newest write) {
	for _, w := range writes {
		var lag time.Duration
		if w.kind == dashboard {
			lag = dashboardLag + slowestDashboard
		} else if w.instance != a.instance {
			lag = otherInstanceLag
		}
		if w.version > newest.version && a.sent.After(w.done.Add(lag)) {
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
