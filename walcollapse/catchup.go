package walcollapse

import (
	"context"
	"time"
)

// waiters is what a ledger knows of the calls to catchUp that it has not answered. That includes calls which have given
// up, since the next call would need the same.
type waiters struct {
	first       time.Time     // since when one of them has been waiting; zero if there are none
	last        time.Time     // the latest time that one asks for
	progress    chan struct{} // closed when they should look again; nil if nobody has taken it
	refuseUntil time.Time     // no logical message may be sent before then, and one is needed
	closed      bool
}

// catchUp is changes.Source's CatchUp.
func (l *ledger) catchUp(ctx context.Context, t time.Time) bool {
	caughtUp, progress := l.ask(t)
	if progress == nil {
		return caughtUp
	}
	timeout := time.NewTimer(l.patience)
	defer timeout.Stop()
	for progress != nil {
		select {
		case <-progress:
		case <-timeout.C:
			return false
		case <-ctx.Done():
			return false
		}
		caughtUp, progress = l.ask(t)
	}
	return caughtUp
}

// ask returns a channel if it is worth waiting for the answer to change.
func (l *ledger) ask(t time.Time) (caughtUp bool, progress <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// On a coarse clock, a probe with the same time may have been sent before t.
	if l.settled.sent.After(t) {
		return !l.closed, nil
	}
	now := time.Now()
	isBehind := !l.first.IsZero() && now.Sub(l.first) > l.patience
	if l.closed || isBehind || now.Before(l.refuseUntil) {
		return false, nil
	}
	if t.After(l.last) {
		l.last = t
		signal(l.wake)
	}
	if l.first.IsZero() {
		l.first = now
	}
	if l.progress == nil {
		l.progress = make(chan struct{})
	}
	return false, l.progress
}

// answerUpTo lets those go on who ask for a time before t.
func (w *waiters) answerUpTo(t time.Time) {
	switch {
	case t.After(w.last):
		w.first, w.last = time.Time{}, time.Time{}
	case t.After(w.first):
		w.first = t
	}
	w.notify()
}

func (w *waiters) notify() {
	if w.progress != nil {
		close(w.progress)
		w.progress = nil
	}
}

// refuse makes catchUp report false until then.
func (l *ledger) refuse(until time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refuseUntil = until
	l.notify()
}

func (l *ledger) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.notify()
}
