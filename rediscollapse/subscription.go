package rediscollapse

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	pingAfter   = 3 * time.Second // of silence, and as long again for the answer
	redialAfter = time.Second
	retestAfter = 10 * time.Second // how long the server is taken to go on refusing or allowing messages
)

// A subscription is a process's one subscriber connection.
type subscription struct {
	// A message on wakeChannel is the keyID of a query whose lease has ended. It only tells the waiters to ask again,
	// so one that is lost, repeated or forged changes no answer.
	wakeChannel string

	logChannel   string
	onLogMessage func(message string) // gets an empty one when some may have been lost

	presenceChannel string
	onDatabaseID    func(id string)

	subscribed atomic.Bool
	refused    atomic.Bool // the server does not let a script publish to wakeChannel
	nextTest   deadline

	mu      sync.Mutex
	waiters map[keyID][]chan struct{}
}

// works reports whether messages can be expected. If not, waiters have to poll.
func (s *subscription) works() bool { return s.subscribed.Load() && !s.refused.Load() }

// needsTest reports whether the next request that has to wait should try a message to wakeChannel.
func (s *subscription) needsTest() bool { return !s.nextTest.isAfter(time.Now()) }

func (s *subscription) noteTest(refused bool) {
	s.refused.Store(refused)
	s.nextTest.set(time.Now().Add(retestAfter))
}

// watch returns a channel that holds a value if id's waiters have been woken since it was last read.
func (s *subscription) watch(id keyID) (woken <-chan struct{}, stop func()) {
	c := make(chan struct{}, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiters == nil {
		s.waiters = make(map[keyID][]chan struct{})
	}
	s.waiters[id] = append(s.waiters[id], c)
	return c, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.waiters[id] = slices.DeleteFunc(s.waiters[id], func(w chan struct{}) bool { return w == c })
		if len(s.waiters[id]) == 0 {
			delete(s.waiters, id)
		}
	}
}

func (s *subscription) wake(id keyID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	signal(s.waiters[id]...)
}

func (s *subscription) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, waiters := range s.waiters {
		signal(waiters...)
	}
}

// signal puts a value in each channel that has room.
func signal(channels ...chan struct{}) {
	for _, c := range channels {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}

// keepOpen subscribes, and subscribes again after each failure, until ctx ends.
func (s *subscription) keepOpen(ctx context.Context, client redis.UniversalClient) {
	for ctx.Err() == nil {
		err := s.subscribeAndReceive(ctx, client)
		if s.subscribed.Swap(false) {
			s.wakeAll()
		}
		if redis.HasErrorPrefix(err, "NOPERM") {
			sleep(ctx, retestAfter)
		} else {
			sleep(ctx, redialAfter)
		}
	}
}

// subscribeAndReceive returns when the connection breaks or stays silent.
func (s *subscription) subscribeAndReceive(ctx context.Context, client redis.UniversalClient) error {
	sub := client.Subscribe(ctx)
	closeSub := func() { _ = sub.Close() }
	defer closeSub()
	stop := context.AfterFunc(ctx, closeSub)
	defer stop()
	if err := sub.Subscribe(ctx, s.wakeChannel, s.logChannel, s.presenceChannel); err != nil {
		return err
	}
	pinged := false
	for {
		received, err := sub.ReceiveTimeout(ctx, pingAfter)
		switch {
		case err == nil:
			pinged = false
			s.handle(received)
		case errors.Is(err, os.ErrDeadlineExceeded) && !pinged:
			pinged = true
			if err := sub.Ping(ctx); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (s *subscription) handle(received any) {
	switch received := received.(type) {
	case *redis.Message:
		switch received.Channel {
		case s.wakeChannel:
			s.wake(keyID(received.Payload))
		case s.logChannel:
			s.onLogMessage(received.Payload)
		case s.presenceChannel:
			s.onDatabaseID(received.Payload)
		}
	case *redis.Subscription: // what was published before now is lost
		switch received.Channel {
		case s.wakeChannel:
			s.subscribed.Store(true)
			s.wakeAll()
		case s.logChannel:
			s.onLogMessage("")
		}
	}
}
