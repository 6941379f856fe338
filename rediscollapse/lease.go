package rediscollapse

import (
	"context"
	"sync/atomic"
	"time"
)

const (
	// offerAbove is the size from which it pays to ask whether anybody waits before a result is sent.
	offerAbove = 32 << 10

	declineFor = 2 * time.Minute // as long as a Connector skips waiting for an oversize key
	cancelFor  = time.Minute     // longer than a request is likely to be under way
)

// A lease is a join that has won the right to execute.
type lease struct {
	*join
	ctx      context.Context // the flight's
	granted  serverTime
	learntAt time.Time // when this process learnt of the grant
	renewal  *time.Timer
	ended    atomic.Bool
}

func (j *join) holdLease(ctx context.Context, granted serverTime) *lease {
	l := &lease{join: j, ctx: ctx, granted: granted, learntAt: time.Now()}
	l.renewal = time.AfterFunc(time.Hour, l.renew) // renew reads the field, so it must not fire yet
	l.renewal.Reset(j.lease / 3)
	return l
}

// renew stops with the flight's context, so that a driver which ignores that cannot keep the lease.
func (l *lease) renew() {
	if l.ended.Load() || l.ctx.Err() != nil {
		return
	}
	l.renewal.Reset(l.lease / 3)
	c := l.startQueryScript(l.ctx, renewScript, l.id, l.token, l.lease.Microseconds())
	if l.waitOrBreak(l.ctx, c) != nil {
		return
	}
	if lost := c.cmd.Val() == int64(0); lost {
		l.renewal.Stop()
	}
}

func (l *lease) Publish(result []byte, arrived time.Time, keepFor time.Duration) {
	defer l.stopRenewing()
	if l.uncached {
		keepFor = 0
	}
	keepFor -= time.Since(arrived)
	if keepFor <= 0 && len(result) > offerAbove {
		if wanted, err := l.finish(l.ctx, "offer", 0, nil); err == nil && !wanted {
			return
		}
	}
	// Counted from the grant, the result's age does not depend on how long it takes to reach the server.
	took := serverTime(minServerMicros(arrived.Sub(l.learntAt)))
	h := header{granted: l.granted, arrived: l.granted + took, position: l.names.head}
	_, _ = l.finish(l.ctx, "publish", keepFor, l.keys.seal(l.id, h, result))
}

func (l *lease) Fail()     { l.release("fail", 0) }
func (l *lease) Decline()  { l.release("decline", declineFor) }
func (l *lease) HandOver() { l.release("hand over", 0) }

// release ignores an error: the lease then expires.
func (l *lease) release(how string, keepFor time.Duration) {
	l.stopRenewing()
	_, _ = l.finish(l.ctx, how, keepFor, nil)
}

func (l *lease) stopRenewing() {
	l.ended.Store(true)
	l.renewal.Stop()
}

// finish runs finish.lua, even if ctx has ended. With the circuit broken it tries, but does not wait.
func (j *join) finish(ctx context.Context, how string, keepFor time.Duration, entry []byte) (wanted bool, _ error) {
	linger := j.lease + j.timeout // how long a waiter may take to ask again
	c := j.startQueryScript(ctx, finishScript, j.id, j.token, string(j.id), how, linger.Microseconds(), keepFor.Microseconds(), entry)
	if err := j.waitOrBreak(context.Background(), c); err != nil {
		return false, err
	}
	return c.cmd.Val() == int64(1), nil
}

// cancelRequest sees to it that a request whose reply nobody waits for does not leave a lease behind.
func (j *join) cancelRequest(ctx context.Context, request *command) {
	_ = j.waitOrBreak(context.Background(), request) // callers that give up early must not hide a slow server
	<-request.done
	if r, err := parseAskReply(request); err == nil && r.verdict != "lease" {
		return
	}
	circuit := j.circuit.Load()
	if _, err := j.finish(ctx, "cancel", cancelFor, nil); err == nil {
		return
	}
	// A frozen server runs the request when it thaws.
	select {
	case <-circuit.replaced:
		_, _ = j.finish(ctx, "cancel", cancelFor, nil)
	case <-j.life.Done():
	}
}
