package rediscollapse

import "time"

// A serverTime is a time on the server's clock, in microseconds. It is never compared with a time of this process.
// Only durations pass between the two clocks, and each is rounded so that a result seems older.
type serverTime int64

// Two clocks' rates are taken to differ by at most 1/drift. NTP changes a rate by up to 1/2000.
const drift = 1000

// forever is more microseconds than the server's clock has run, and still exact as a Lua number.
const forever = 1 << 52

// minServerMicros returns how many microseconds have surely passed on the server during d.
func minServerMicros(d time.Duration) int64 { return max(0, (d-d/drift).Microseconds()-1) }

// minServerMicrosBetween is minServerMicros for the time between two moments. The zero Time is before everything.
func minServerMicrosBetween(from, to time.Time) int64 {
	if from.IsZero() {
		return forever
	}
	return minServerMicros(to.Sub(from))
}

// A clockReading pairs the moment that a command was sent with the server's time when it ran, which was later.
type clockReading struct {
	sentAt time.Time
	now    serverTime
}

// noLaterThan converts a past server time to a moment of this process, erring on the early side.
func (r clockReading) noLaterThan(s serverTime) time.Time {
	ago := time.Duration(r.now-s+1) * time.Microsecond
	return r.sentAt.Add(-ago - ago/drift)
}

// noEarlierThan converts a moment of this process to a server time, erring on the late side. It assumes that the
// server's clock was not stepped between t and the reading.
func (r clockReading) noEarlierThan(t time.Time) serverTime {
	d := t.Sub(r.sentAt)
	return r.now + serverTime((d + d.Abs()/drift).Microseconds()) + 1
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
