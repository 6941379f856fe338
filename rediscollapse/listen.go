package rediscollapse

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// everything is the name that every call has.
const everything uint64 = 0

// maxUnheard is how late an eviction may be while Current reports true.
const maxUnheard = time.Second

// A listener is one Connector's sqlcollapse.FleetListener.
type listener struct {
	*member
	forget func([]uint64)
}

// Listen waits for the first poll. Without a position to start from, the listener would have to forget everything
// once it had one, and its process could use nothing that the fleet had cached until then.
func (f *fleet) Listen(forget func([]uint64)) sqlcollapse.FleetListener {
	l := &listener{member: f.member.Load(), forget: forget}
	<-l.started.Done()
	l.listeners.add(l)
	return l
}

func (l *listener) Forget(ctx context.Context, names []uint64) error {
	l.listeners.forget(names, l) // a member skips its own items in the log
	return l.sendUnlessDown(ctx, names)
}

func (l *listener) Current() bool {
	now := time.Now()
	return l.poller.upToDateUntil.isAfter(now) && l.mismatches.noneUntil.isAfter(now)
}

// Divided is the optional method of a sqlcollapse.FleetListener.
func (l *listener) Divided() bool { return l.mismatches.present.Load() }

func (l *listener) Close() { l.listeners.remove(l) }

// A listenerList has the listeners of one member.
type listenerList struct {
	mu  sync.Mutex
	all []*listener // replaced, never changed
}

func (list *listenerList) add(l *listener) {
	list.mu.Lock()
	defer list.mu.Unlock()
	list.all = append(slices.Clip(list.all), l)
}

func (list *listenerList) remove(l *listener) {
	list.mu.Lock()
	defer list.mu.Unlock()
	list.all = slices.DeleteFunc(slices.Clone(list.all), func(other *listener) bool { return other == l })
}

// forget passes names to each listener but except, which may be nil.
func (list *listenerList) forget(names []uint64, except *listener) {
	list.mu.Lock()
	all := list.all
	list.mu.Unlock()
	for _, l := range all {
		if l != except {
			l.forget(names)
		}
	}
}

// A deadline is a time that is read without a lock. Its zero value has passed.
type deadline struct{ at atomic.Pointer[time.Time] }

func (d *deadline) set(t time.Time) { d.at.Store(&t) }
func (d *deadline) expire()         { d.at.Store(nil) }

func (d *deadline) isAfter(t time.Time) bool {
	at := d.at.Load()
	return at != nil && at.After(t)
}
