package rediscollapse

import (
	"context"
	"slices"
	"time"
)

// minNameLife is the least time by which the keys of a call's names outlast its MaxAge, to allow for the execution.
const minNameLife = 10 * time.Second

// A nameCheck is what the eviction log said of a call's names when the call began.
type nameCheck struct {
	head      position  // an execution that is sent from now on is sealed with it
	since     int64     // none of the names was forgotten after this count
	forgotten time.Time // about when one last was; zero if unknown
	tagged    bool
}

// startNameCheck is sent together with the first request, so that it adds no round trip. One script cannot do both,
// since in a cluster the eviction log is on another node.
func (j *join) startNameCheck(ctx context.Context) *command {
	names := slices.Concat([]uint64{everything}, j.call.Names, j.call.Tags)
	keepFor := j.call.MaxAge.Microseconds() + max(j.call.MaxFlightAge, minNameLife).Microseconds()
	return j.startLogOperation(ctx, "check", j.received(), j.keys.logKeys(names), keepFor)
}

func (j *join) waitForNameCheck(ctx context.Context, c *command) error {
	if err := j.waitOrBreak(ctx, c); err != nil {
		return err
	}
	r, err := parseLogReply(c)
	if err != nil || len(r.fromOperation) != 2 {
		return errLogReply
	}
	j.names = nameCheck{head: r.head, since: r.fromOperation.number(0), tagged: len(j.call.Tags) > 0}
	if forgotten := r.fromOperation.time(1); forgotten != 0 {
		j.names.forgotten = r.noLaterThan(min(forgotten, r.now))
	}
	return nil
}

// forgottenAfter reports whether one of the names may have been forgotten after an execution that was sent at p.
func (c nameCheck) forgottenAfter(p position) bool {
	if p == (position{}) { // an entry of format 1, which may be of any age
		return c.since != 0 || c.tagged
	}
	return p.epoch != c.head.epoch || p.count < c.since
}
