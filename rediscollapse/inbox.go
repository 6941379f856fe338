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

// An inbox is a process's one subscription. A message on its channel is the name of a query whose lease has
// ended. It only tells the waiters to ask again, so one that is lost, repeated or forged changes no answer.
type inbox struct {
	channel string

	// The subscription also has the ledger's messages. onLedger gets an empty one when some may have been lost.
	ledgerChannel string
	onLedger      func(message string)

	subscribed atomic.Bool
	refused    atomic.Bool // the server does not let a script publish to channel
	testedAt   atomic.Pointer[time.Time]

	mu      sync.Mutex
	waiters map[name][]chan struct{}
}

// deaf reports whether no message can be expected, so that waiters have to poll.
func (in *inbox) deaf() bool { return !in.subscribed.Load() || in.refused.Load() }

// needsTest reports whether the next question that has to wait should try a message to channel.
func (in *inbox) needsTest() bool {
	at := in.testedAt.Load()
	return at == nil || time.Since(*at) > retestAfter
}

func (in *inbox) tested(refused bool) {
	in.refused.Store(refused)
	in.testedAt.Store(new(time.Now()))
}

// watch returns a channel that holds a value if n has been woken since it was last read.
func (in *inbox) watch(n name) (woken <-chan struct{}, stop func()) {
	c := make(chan struct{}, 1)
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.waiters == nil {
		in.waiters = make(map[name][]chan struct{})
	}
	in.waiters[n] = append(in.waiters[n], c)
	return c, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.waiters[n] = slices.DeleteFunc(in.waiters[n], func(w chan struct{}) bool { return w == c })
		if len(in.waiters[n]) == 0 {
			delete(in.waiters, n)
		}
	}
}

func (in *inbox) wake(n name) {
	in.mu.Lock()
	defer in.mu.Unlock()
	nudge(in.waiters[n])
}

func (in *inbox) wakeAll() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, waiters := range in.waiters {
		nudge(waiters)
	}
}

func nudge(waiters []chan struct{}) {
	for _, c := range waiters {
		select {
		case c <- struct{}{}:
		default:
		}
	}
}

// listen keeps the subscription until ctx ends.
func (in *inbox) listen(ctx context.Context, client redis.UniversalClient) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		sub := client.Subscribe(ctx)
		stop := context.AfterFunc(ctx, func() { _ = sub.Close() })
		err := sub.Subscribe(ctx, in.channel, in.ledgerChannel)
		if err == nil {
			err = in.receive(ctx, sub)
		}
		if in.subscribed.Swap(false) {
			in.wakeAll()
		}
		if pause = redialAfter; redis.HasErrorPrefix(err, "NOPERM") {
			pause = retestAfter
		}
		stop()
		_ = sub.Close()
	}
}

// receive returns when the connection breaks or stays silent.
func (in *inbox) receive(ctx context.Context, sub *redis.PubSub) error {
	for pinged := false; ; {
		received, err := sub.ReceiveTimeout(ctx, pingAfter)
		silent := errors.Is(err, os.ErrDeadlineExceeded)
		if err != nil && (!silent || pinged || sub.Ping(ctx) != nil) {
			return err
		}
		pinged = silent
		switch received := received.(type) {
		case *redis.Message:
			if received.Channel == in.ledgerChannel {
				in.onLedger(received.Payload)
			} else {
				in.wake(name(received.Payload))
			}
		case *redis.Subscription: // what was sent before now is lost
			if received.Channel == in.ledgerChannel {
				in.onLedger("")
			} else {
				in.subscribed.Store(true)
				in.wakeAll()
			}
		}
	}
}
