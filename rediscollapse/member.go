package rediscollapse

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"
)

// A member is this process's part in the fleet, from the first Attach to the last detach.
type member struct {
	*fleet
	origin origin

	life    context.Context
	end     context.CancelFunc
	started context.Context // ends after the first poll and the first look for mismatched processes, or after the timeout
	stopped chan struct{}   // closed once the member's goroutines have gone

	circuit      atomic.Pointer[circuit]
	subscription subscription
	listeners    listenerList
	poller       poller
	mismatches   mismatchWatch

	progress logProgress
	unsent   unsentNames
	logDown  atomic.Pointer[error] // why the last command on the eviction log failed, if it did
}

func (f *fleet) startMember() *member {
	m := &member{fleet: f, stopped: make(chan struct{})}
	rand.Read(m.origin[:])
	m.life, m.end = context.WithCancel(context.Background())
	m.circuit.Store(newCircuit())
	m.poller.wake = make(chan struct{}, 1)
	m.subscription = subscription{
		wakeChannel:     prefix + "wake:" + rand.Text(),
		logChannel:      f.keys.logChannel(),
		onLogMessage:    m.onLogMessage,
		presenceChannel: f.keys.presenceChannel(),
		onDatabaseID:    m.mismatches.onDatabaseID,
	}
	started, noteStarted := context.WithTimeout(m.life, f.timeout)
	m.started = started
	go m.runUntilEnd(noteStarted)
	return m
}

func (m *member) runUntilEnd(noteStarted func()) {
	defer close(m.stopped)
	var running, firstRound sync.WaitGroup
	firstRound.Add(2)
	running.Go(func() { m.keepPolling(firstRound.Done) })
	running.Go(func() { m.watchForMismatches(firstRound.Done) })
	firstRound.Wait()
	noteStarted()
	// The first look for mismatched processes counts the subscribers, so this process must not have been one of them.
	m.subscription.keepOpen(m.life, m.client)
	running.Wait()
}

func (m *member) stop() {
	m.end()
	select {
	case <-m.stopped:
	case <-time.After(m.timeout): // the client is stuck on a silent server, and cannot be interrupted
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
