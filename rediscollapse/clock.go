package rediscollapse

import "time"

// A stamp is a time on the server's clock, in microseconds. It is never compared with a time of this process:
// only lengths of time pass between the two clocks, each rounded so that a result seems older.
type stamp int64

// drift is the inverse of how much two clocks' rates may differ. NTP changes a rate by up to 1/2000.
const drift = 1000

// always is longer than the server's clock has run, and still exact as a Lua number.
const always = 1 << 52

// atLeast returns how many microseconds have surely passed on the server during d.
func atLeast(d time.Duration) int64 { return max(0, (d-d/drift).Microseconds()-1) }

// between is atLeast for the time from one moment to another. The zero Time is before everything.
func between(from, to time.Time) int64 {
	if from.IsZero() {
		return always
	}
	return atLeast(to.Sub(from))
}

// A reading pairs the moment that a question left with the server's time when it came, which was later.
type reading struct {
	left time.Time
	now  stamp
}

// noLaterThan returns a moment of this process that is not after the server's s, which is in its past.
func (r reading) noLaterThan(s stamp) time.Time {
	ago := time.Duration(r.now-s+1) * time.Microsecond
	return r.left.Add(-ago - ago/drift)
}

// noEarlierThan returns a time that the server's clock had not passed at t, if it ran steadily from or to r.
func (r reading) noEarlierThan(t time.Time) stamp {
	d := t.Sub(r.left)
	return r.now + stamp((d + d.Abs()/drift).Microseconds()) + 1
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
