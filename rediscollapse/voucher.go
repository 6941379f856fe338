package rediscollapse

import (
	"context"
	"slices"
	"time"
)

// minVouch is the least time by which the keys of a call's names outlast its MaxAge, to allow for the execution.
const minVouch = 10 * time.Second

// A voucher is what the ledger said of a call's names when the call began.
type voucher struct {
	head      position  // an execution that is sent from now on is sealed with it
	since     int64     // none of the names was forgotten after this count
	forgotten time.Time // about when one last was; zero if unknown
	tagged    bool
}

// askToVouch goes out beside the first question, so that it adds no round trip. A script cannot do both, since in
// a cluster the ledger is on another node.
func (j *join) askToVouch(ctx context.Context) *command {
	names := slices.Concat([]uint64{everything}, j.call.Names, j.call.Tags)
	keepFor := j.call.MaxAge.Microseconds() + max(j.call.MaxFlightAge, minVouch).Microseconds()
	return j.startLedger(ctx, "vouch", j.heard(), names, keepFor)
}

func (j *join) awaitVoucher(ctx context.Context, c *command) error {
	if err := j.await(ctx, c); err != nil {
		return err
	}
	r, err := parseLedgerReply(c)
	if err != nil || len(r.values) != 2 {
		return errLedgerReply
	}
	since, _ := r.values[0].(int64)
	j.voucher = voucher{head: r.head, since: since, tagged: len(j.call.Tags) > 0}
	if forgotten, _ := r.values[1].(int64); forgotten != 0 {
		j.voucher.forgotten = r.noLaterThan(min(stamp(forgotten), r.now))
	}
	return nil
}

// covers reports whether none of the names was forgotten since an execution that was sent at p.
func (v voucher) covers(p position) bool {
	if p == (position{}) { // an entry of version 1, which may be of any age
		return v.since == 0 && !v.tagged
	}
	return p.epoch == v.head.epoch && p.count >= v.since
}
