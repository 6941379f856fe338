package rediscollapse

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// maxLostLeases is how many leases may end without the result that a call waited for. It then runs alone, or owners
// that keep dying or handing over could hold it up for ever.
const maxLostLeases = 2

// maxMisses is how many entries a call rejects before it runs alone: a cached one, and one that was on its way.
const maxMisses = 2

// minPause is the shortest pause of a call that no message can wake. The pause grows with the wait.
const minPause = 5 * time.Millisecond

// A join is one flight's search for a result or a lease. It sends requests to ask.lua until it has one of them.
type join struct {
	*member
	call     sqlcollapse.FleetCall
	id       keyID
	uncached bool   // a mismatched process is running, so the result is neither taken from Redis's cache nor put in it
	token    string // of the last request, and of the lease if that got one

	first      clockReading // of the first request, by which the later ones are judged too
	after      serverTime   // the call takes the result of any lease granted after this
	names      nameCheck
	rejected   string     // the header of an entry that turned out to be a miss
	awaited    serverTime // when the lease was granted whose result the call expects
	lostLeases int
	misses     int
}

// An askReply is what ask.lua returns.
type askReply struct {
	clockReading
	verdict     string // "result", "lease", "wait" or "alone"
	after       serverTime
	granted     serverTime // of the lease that the call has got, or waits for
	expires     serverTime // of that lease
	entry       string     // with "result"
	ownersClock int64      // with "result": in Unix microseconds, before the grant; zero if unknown
	refused     bool       // with "wait": the test of the channel failed
}

// parseAskReply is for a command that has ended.
func parseAskReply(c *command) (askReply, error) {
	values, err := valuesOf(c, 8)
	if err != nil {
		return askReply{}, err
	}
	return askReply{
		verdict:      values.text(0),
		clockReading: clockReading{sentAt: c.sentAt, now: values.time(1)},
		after:        values.time(2),
		granted:      values.time(3),
		expires:      values.time(4),
		entry:        values.text(5),
		ownersClock:  values.number(6),
		refused:      values.flag(7),
	}, nil
}

// run returns a result or a lease. With neither, the flight runs alone.
func (j *join) run(ctx context.Context) (sqlcollapse.FleetAnswer, error) {
	var runAlone sqlcollapse.FleetAnswer
	circuit := j.circuit.Load()
	woken, stop := j.subscription.watch(j.id)
	defer stop()
	for j.life.Err() == nil {
		if err := ctx.Err(); err != nil {
			return runAlone, err
		}
		if err := circuit.failure(); err != nil {
			return runAlone, err
		}
		r, err := j.ask(ctx)
		if err != nil {
			return runAlone, err
		}
		switch r.verdict {
		case "lease":
			return sqlcollapse.FleetAnswer{Lease: j.holdLease(ctx, r.granted)}, nil
		case "result":
			if answer, ok := j.openResult(r); ok {
				return answer, nil
			}
			j.rejected = r.entry[:min(len(r.entry), headerSize)]
			j.misses++
			if j.misses > maxMisses {
				return runAlone, nil
			}
		case "wait":
			if j.skipForgottenLease(r) {
				continue
			}
			j.noteAwaitedLease(r.granted)
			if j.lostLeases == maxLostLeases {
				return runAlone, nil
			}
			select {
			case <-woken:
			case <-time.After(j.pause(r)):
			case <-circuit.broken:
			case <-ctx.Done():
			case <-j.life.Done():
			}
		default:
			return runAlone, nil
		}
	}
	return runAlone, nil
}

// ask sends one request. The first has the call's names checked too.
func (j *join) ask(ctx context.Context) (askReply, error) {
	now := time.Now()
	isFirst := j.first.now == 0
	if isFirst {
		j.first.sentAt = now
	}
	j.token = rand.Text() + "@" + strconv.FormatInt(now.UnixMicro(), 10)
	testChannel := j.subscription.needsTest()
	request := j.startQueryScript(ctx, askScript, j.id, j.token, j.askArguments(now, testChannel)...)
	var err error
	if isFirst {
		err = j.waitForNameCheck(ctx, j.startNameCheck(ctx))
	}
	if err == nil {
		err = j.waitOrBreak(ctx, request)
	}
	if err != nil {
		go j.cancelRequest(ctx, request)
		return askReply{}, err
	}
	r, err := parseAskReply(request)
	if err != nil {
		return askReply{}, err
	}
	if isFirst {
		j.first.now = r.now
		j.after = r.after
	}
	if testChannel && r.verdict == "wait" {
		j.subscription.noteTest(r.refused)
	}
	j.history.add(r.clockReading, time.Now())
	return r, nil
}

// askArguments returns those of ask.lua, after the token.
func (j *join) askArguments(now time.Time, testChannel bool) []any {
	// A lease that is too old for the call is waited out if it was granted at most this long ago.
	waitOutAge := minServerMicrosBetween(j.call.Forgotten, j.first.sentAt)
	if j.patienceLeft(now) <= 0 {
		waitOutAge = 0
	}
	return []any{
		j.subscription.wakeChannel, j.rejected,
		j.lease.Microseconds(), minServerMicros(j.call.MaxAge), j.call.MaxFlightAge.Microseconds(),
		int64(j.first.now), int64(j.after), j.first.sentAt.UnixMicro(),
		minServerMicrosBetween(j.call.After, j.first.sentAt), int64(j.history.highest(j.call.After)),
		waitOutAge, int64(j.history.highest(j.call.Forgotten)),
		testChannel,
	}
}

// patienceLeft returns how much longer the call will wait behind a lease that was granted too early for it.
func (j *join) patienceLeft(now time.Time) time.Duration {
	if j.call.Patience == 0 {
		return j.timeout
	}
	return j.call.Patience - now.Sub(j.first.sentAt)
}

// pause returns how long to wait for a message. None comes if it is lost, the owner dies or the server fails.
func (j *join) pause(r askReply) time.Duration {
	d := min(j.timeout, time.Duration(r.expires-r.now)*time.Microsecond+time.Millisecond)
	if !j.subscription.works() {
		d = min(d, max(minPause, time.Since(j.first.sentAt)/4))
	}
	if r.granted <= j.after {
		d = min(d, j.patienceLeft(time.Now()))
	}
	return d
}

// noteAwaitedLease counts a lost lease if the call is told to wait for another than before.
func (j *join) noteAwaitedLease(granted serverTime) {
	if granted <= j.after || granted == j.awaited {
		return
	}
	if j.awaited != 0 {
		j.lostLeases++
	}
	j.awaited = granted
}

// skipForgottenLease stops the call waiting for a lease that is older than an eviction which this process had not yet
// received, and reports whether it did. That only saves time, since the lease's result would be rejected.
func (j *join) skipForgottenLease(r askReply) bool {
	forgotten := j.names.forgotten
	isNews := forgotten.After(j.call.Forgotten)
	leaseIsOlder := r.granted <= j.first.now && forgotten.After(r.noLaterThan(r.granted))
	if !isNews || !leaseIsOlder {
		return false
	}
	j.call.Forgotten = forgotten
	j.after = max(j.after, r.granted)
	return true
}

// openResult reports false if the entry that the server chose is not genuine, was forgotten or has grown too old.
func (j *join) openResult(r askReply) (sqlcollapse.FleetAnswer, bool) {
	h, result, ok := j.keys.open(j.id, []byte(r.entry))
	if !ok {
		return sqlcollapse.FleetAnswer{}, false
	}
	if h.granted <= j.first.now && j.names.forgottenAfter(h.position) {
		j.after = max(j.after, h.granted) // earlier executions are forgotten too
		return sqlcollapse.FleetAnswer{}, false
	}
	sent := j.earliestSendTime(h.granted, r)
	a := sqlcollapse.FleetAnswer{
		Result:  result,
		Sent:    sent,
		Arrived: sent.Add(time.Duration(h.arrived-h.granted) * time.Microsecond),
		Kept:    h.granted <= j.after,
	}
	// A cached result has gone on ageing on its way here.
	return a, !a.Kept || time.Since(a.Arrived) < j.call.MaxAge
}

// earliestSendTime converts the time of a grant to a moment of this process, by whichever clock makes it oldest.
func (j *join) earliestSendTime(granted serverTime, r askReply) time.Time {
	t := j.history.noLaterThan(granted, r.noLaterThan(granted))
	if r.ownersClock != 0 {
		byOwner := r.sentAt.Add(time.UnixMicro(r.ownersClock).Sub(r.sentAt)) // Add keeps the monotonic reading
		t = earlier(t, byOwner)
	}
	// The first request removed all that was dated after it, so this grant came later, whatever the clocks say.
	if granted > j.first.now && t.Before(j.first.sentAt) {
		return j.first.sentAt
	}
	return t
}
