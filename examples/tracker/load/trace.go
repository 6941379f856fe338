package load

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

const (
	// Instances is how many copies of the service take the requests.
	Instances = 2

	// EventsPerSecond is the pace of the background worker.
	EventsPerSecond = 22
)

// A Trace is what happens when.
type Trace struct {
	requests []request
	events   []event
}

// Requests returns how many it has.
func (t Trace) Requests() int { return len(t.requests) }

type request struct {
	at           time.Duration
	instance     int
	tenant, user int64
	method, path string
	trespasses   bool // it asks for another tenant's issue, and must not find it
}

type event struct {
	at           time.Duration
	tenant, user int64
}

// NewTrace returns the same trace for the same seed. Requests arrive at random, rate a second on average.
func NewTrace(seed uint64, rate int, length time.Duration) (t Trace) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	for at := d.pause(rate); at < length; at += d.pause(rate) {
		t.requests = append(t.requests, d.request(at))
	}
	for at := d.pause(EventsPerSecond); at < length; at += d.pause(EventsPerSecond) {
		tenant := d.tenant()
		t.events = append(t.events, event{at, tenant.id, tenant.rowID(d.IntN(tenant.users))})
	}
	return t
}

type dice struct{ *rand.Rand }

func (d dice) request(at time.Duration) request {
	t := d.tenant()
	r := request{at: at, instance: d.IntN(Instances), tenant: t.id, user: t.rowID(d.IntN(t.users)), method: "GET"}
	switch percent := 100 * d.Float64(); {
	case percent < 0.5:
		owner := d.tenant()
		r.path, r.trespasses = fmt.Sprint("/issues/", d.issue(owner)), owner != t
	case percent < 40:
		r.path = fmt.Sprint("/issues/", d.issue(t))
	case percent < 65:
		r.path = fmt.Sprintf("/projects/%d/board", t.rowID(d.IntN(t.projects)))
	case percent < 80:
		r.path = "/me/issues"
	case percent < 85:
		r.path = "/dashboard"
	case percent < 90:
		r.path = "/billing"
	case percent < 98.5:
		r.method, r.path = "POST", fmt.Sprintf("/issues/%d?status=%s", d.issue(t), d.oneOf("open", "started", "done"))
	case percent < 99.5:
		r.method, r.path = "POST", fmt.Sprint("/me?name=user+", d.IntN(1000))
	default:
		r.method, r.path = "POST", "/settings?theme="+d.oneOf("light", "dark")
	}
	return r
}

func (d dice) pause(perSecond int) time.Duration {
	return time.Duration(d.ExpFloat64() / float64(perSecond) * float64(time.Second))
}

func (d dice) tenant() *tenant {
	left := d.Float64()
	for i := range tenants {
		if left -= tenants[i].share; left < 0 {
			return &tenants[i]
		}
	}
	return &tenants[0]
}

// issue favours the new ones: the 10 newest are picked as often as the next 90, and those as the next 900.
func (d dice) issue(t *tenant) int64 {
	age := int(math.Pow(float64(t.issues), d.Float64()))
	return t.rowID(t.issues - age)
}

func (d dice) oneOf(words ...string) string { return words[d.IntN(len(words))] }
