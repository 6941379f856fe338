package rediscollapse

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// maxLetdowns is how many leases may end without the result that a call waited for. It then runs alone, or
// owners that keep dying or handing over could hold it for ever.
const maxLetdowns = 2

// maxMisses is how many entries a call rejects before it runs alone: a kept one, and one that was on its way.
const maxMisses = 2

// minPoll is the shortest pause of a call that no message can wake. The pause grows with the wait.
const minPoll = 5 * time.Millisecond

// A join is one flight's search for a result or a lease.
type join struct {
	*member
	call  sqlcollapse.FleetCall
	name  name
	token string // of the last question, and of the lease if that got one

	first    reading // of the first question, by which the later ones are judged too
	after    stamp   // from the first reply, or the grant of an execution that turned out to be forgotten
	voucher  voucher // from beside the first reply
	unwanted string  // the header of an entry that turned out to be a miss
	awaited  stamp   // the grant of the lease whose result it expects
	letdowns int
	misses   int
}

func (j *join) wait(ctx context.Context) (none sqlcollapse.FleetAnswer, _ error) {
	circuit := j.circuit.Load()
	woken, stop := j.inbox.watch(j.name)
	defer stop()
	for j.life.Err() == nil {
		if err := ctx.Err(); err != nil {
			return none, err
		}
		if err := circuit.failure(); err != nil {
			return none, err
		}
		r, at, err := j.ask(ctx)
		if err != nil {
			return none, err
		}
		switch r.verdict {
		case "lease":
			return sqlcollapse.FleetAnswer{Lease: j.hold(ctx, r.granted)}, nil
		case "result":
			h, result, ok := j.keys.open(j.name, []byte(r.entry))
			forgotten := ok && h.granted <= j.first.now && !j.voucher.covers(h.position)
			if ok && !forgotten {
				if answer, ok := j.accept(h, result, r.clock, at); ok {
					return answer, nil
				}
			}
			if j.misses++; j.misses > maxMisses {
				return none, nil
			}
			if j.unwanted = r.entry[:min(len(r.entry), headerSize)]; forgotten {
				j.after = max(j.after, h.granted)
			}
		case "wait":
			if j.shun(r, at) {
				continue
			}
			if j.expect(r.granted); j.letdowns == maxLetdowns {
				return none, nil
			}
			select {
			case <-woken:
			case <-time.After(j.pause(r)):
			case <-circuit.broken:
			case <-ctx.Done():
			case <-j.life.Done():
			}
		default:
			return none, nil
		}
	}
	return none, nil
}

func (j *join) ask(ctx context.Context) (reply, reading, error) {
	left := time.Now()
	if j.first.now == 0 {
		j.first.left = left
	}
	j.token = rand.Text() + "@" + strconv.FormatInt(left.UnixMicro(), 10)
	testChannel := j.inbox.needsTest()
	blocks := between(j.call.Forgotten, j.first.left)
	if j.patience(left) <= 0 {
		blocks = 0
	}
	c := j.start(ctx, askScript, j.name, j.token, j.inbox.channel, j.unwanted,
		j.lease.Microseconds(), atLeast(j.call.MaxAge), j.call.MaxFlightAge.Microseconds(),
		int64(j.first.now), int64(j.after), j.first.left.UnixMicro(),
		between(j.call.After, j.first.left), int64(j.history.highest(j.call.After)),
		blocks, int64(j.history.highest(j.call.Forgotten)), testChannel)
	var err error
	if j.first.now == 0 {
		err = j.awaitVoucher(ctx, j.askToVouch(ctx))
	}
	if err == nil {
		err = j.await(ctx, c)
	}
	if err != nil {
		go j.disown(ctx, c)
		return reply{}, reading{}, err
	}
	r, err := parseReply(c.cmd)
	if err != nil {
		return reply{}, reading{}, err
	}
	if j.first.now == 0 {
		j.first.now, j.after = r.now, r.after
	}
	if testChannel && r.verdict == "wait" {
		j.inbox.tested(r.refused)
	}
	at := reading{left, r.now}
	j.history.add(at, time.Now())
	return r, at, nil
}

// patience returns how much longer the call will wait behind a lease that was granted too early for it.
func (j *join) patience(now time.Time) time.Duration {
	if j.call.Patience == 0 {
		return j.timeout
	}
	return j.call.Patience - now.Sub(j.first.left)
}

// pause returns how long to wait for a message. None comes if it is lost, the owner dies or the server fails.
func (j *join) pause(r reply) time.Duration {
	d := min(j.timeout, time.Duration(r.expires-r.now)*time.Microsecond+time.Millisecond)
	if j.inbox.deaf() {
		d = min(d, max(minPoll, time.Since(j.first.left)/4))
	}
	if r.granted <= j.after {
		d = min(d, j.patience(time.Now()))
	}
	return d
}

// expect notes which lease the call has been told to wait for.
func (j *join) expect(granted stamp) {
	if granted > j.after && granted != j.awaited {
		if j.awaited != 0 {
			j.letdowns++
		}
		j.awaited = granted
	}
}

// shun reports whether the lease that the call has been told to wait for is older than a forget which this process
// had not heard of, and if so sees that it is not named again. That only saves time: its result would be rejected.
func (j *join) shun(r reply, at reading) bool {
	forgotten := j.voucher.forgotten
	if !forgotten.After(j.call.Forgotten) || !forgotten.After(at.noLaterThan(r.granted)) || r.granted > j.first.now {
		return false
	}
	j.call.Forgotten, j.after = forgotten, max(j.after, r.granted)
	return true
}

// accept takes an entry that the server has chosen by its header, which the seal vouches for.
func (j *join) accept(h header, result []byte, ownersClock int64, at reading) (sqlcollapse.FleetAnswer, bool) {
	sent := j.sent(h.granted, ownersClock, at)
	a := sqlcollapse.FleetAnswer{
		Result:  result,
		Sent:    sent,
		Arrived: sent.Add(time.Duration(h.arrived-h.granted) * time.Microsecond),
		Kept:    h.granted <= j.after,
	}
	// A kept result has gone on ageing on its way here.
	return a, !a.Kept || time.Since(a.Arrived) < j.call.MaxAge
}

// sent returns a moment that is not after a grant, by whichever clock makes that oldest.
func (j *join) sent(granted stamp, ownersClock int64, at reading) time.Time {
	t := j.history.noLaterThan(granted, at.noLaterThan(granted))
	if ownersClock != 0 {
		t = earlier(t, at.left.Add(time.UnixMicro(ownersClock).Sub(at.left)))
	}
	// The first question removed all that was dated after it, so this grant came later, whatever the clocks say.
	if granted > j.first.now && t.Before(j.first.left) {
		return j.first.left
	}
	return t
}
