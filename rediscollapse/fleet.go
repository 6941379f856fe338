// Package rediscollapse lets many processes share one execution of a query, through Redis or Valkey:
//
//	fleet, err := rediscollapse.New(client, rediscollapse.Config{Namespace: "shop/reader", Secret: secret})
//	...
//	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{Fleet: fleet})
//
// One process gets a lease and executes. The others are woken by a message and fetch the sealed result. While
// the server fails, each process collapses by itself and no query fails for it. What one process forgets, by a tagged
// write or a Forget method, is forgotten by all.
//
// docs/fleet.md is the manual.
package rediscollapse

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
)

// Config describes a fleet. Processes share results only if Namespace and Secret are the same.
type Config struct {
	// Namespace names the database, the role and the session settings. Processes that could get different rows
	// for one query must have different namespaces. It is required.
	Namespace string

	// Secret is the key from which the fleet's keys are derived: at least 16 random bytes. It is required.
	Secret []byte

	// Lease is how long the others wait for an owner that has stopped renewing. Zero means 3 seconds.
	Lease time.Duration

	// Timeout is how long the server may take over a command before it counts as down, whatever the client's own
	// timeouts and retries. A process that waits for a message also asks again this often. Zero means 400 ms.
	Timeout time.Duration

	// Logger is told when the server fails and when it is back. Nil means slog.Default().
	Logger *slog.Logger
}

const (
	minSecret  = 16
	minLease   = 100 * time.Millisecond
	minTimeout = time.Millisecond
)

// New returns a [sqlcollapse.ForgettingFleet] for [sqlcollapse.Config]. It does not contact the server. Opening the
// first sql.DB that uses the Fleet does, and waits for at most Timeout. From then until the last is closed, the Fleet
// holds one subscriber connection and polls four times a second. It never closes client.
func New(client redis.UniversalClient, cfg Config) (sqlcollapse.Fleet, error) {
	cfg.Lease = cmp.Or(cfg.Lease, 3*time.Second)
	cfg.Timeout = cmp.Or(cfg.Timeout, 400*time.Millisecond)
	_, isRing := client.(*redis.Ring)
	switch v := reflect.ValueOf(client); {
	case client == nil || v.Kind() == reflect.Pointer && v.IsNil():
		return nil, errors.New("rediscollapse: the client is nil")
	case isRing:
		return nil, errors.New("rediscollapse: a redis.Ring passes no messages between its shards; use one server or a cluster")
	case cfg.Namespace == "":
		return nil, errors.New("rediscollapse: Config.Namespace is empty")
	case len(cfg.Secret) < minSecret:
		return nil, fmt.Errorf("rediscollapse: Config.Secret has %d bytes and needs at least %d", len(cfg.Secret), minSecret)
	case cfg.Lease < minLease:
		return nil, fmt.Errorf("rediscollapse: Config.Lease is %v and must be at least %v", cfg.Lease, minLease)
	case cfg.Timeout < minTimeout:
		return nil, fmt.Errorf("rediscollapse: Config.Timeout is %v and must be at least %v", cfg.Timeout, minTimeout)
	}
	keys, err := deriveKeys(cfg.Secret, cfg.Namespace)
	if err != nil {
		return nil, fmt.Errorf("rediscollapse: deriving keys from Config.Secret: %w", err)
	}
	return &fleet{client: client, keys: keys, lease: cfg.Lease, timeout: cfg.Timeout, logger: cfg.Logger}, nil
}

var _ sqlcollapse.ForgettingFleet = (*fleet)(nil)

type fleet struct {
	client         redis.UniversalClient
	keys           keys
	lease, timeout time.Duration
	logger         *slog.Logger
	history        history

	mu       sync.Mutex
	attached int
	member   atomic.Pointer[member] // nil while nothing is attached; changed under mu
}

// A member is this process's presence in the fleet, from the first Attach to the last detach.
type member struct {
	*fleet
	life    context.Context
	end     context.CancelFunc
	inbox   inbox
	circuit atomic.Pointer[circuit]
	stopped chan struct{} // closed once its goroutines have gone

	origin     origin
	marks      marks
	audience   audience
	debt       debt
	ledgerDown atomic.Pointer[error] // why the last poll or forget failed, if it did
	warnOfINFO sync.Once
}

func (f *fleet) log() *slog.Logger { return cmp.Or(f.logger, slog.Default()) }

func (f *fleet) Attach() (detach func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.attached++; f.attached == 1 {
		f.member.Store(f.startMember())
	}
	return sync.OnceFunc(f.detach)
}

func (f *fleet) startMember() *member {
	m := &member{fleet: f, stopped: make(chan struct{})}
	m.life, m.end = context.WithCancel(context.Background())
	m.circuit.Store(newCircuit())
	rand.Read(m.origin[:])
	m.audience = audience{greeted: make(chan struct{}), pollNow: make(chan struct{}, 1), began: time.Now()}
	m.inbox = inbox{channel: prefix + "wake:" + rand.Text(), ledgerChannel: f.keys.ledgerChannel(), onLedger: m.onMessage}
	go func() {
		defer close(m.stopped)
		var following sync.WaitGroup
		following.Go(m.follow)
		m.inbox.listen(m.life, f.client)
		following.Wait()
	}()
	return m
}

func (f *fleet) detach() {
	var m *member
	f.mu.Lock()
	if f.attached--; f.attached == 0 {
		m = f.member.Swap(nil)
	}
	f.mu.Unlock()
	if m == nil {
		return
	}
	m.end()
	select {
	case <-m.stopped:
	case <-time.After(f.timeout): // the client is stuck on a silent server, and cannot be interrupted
	}
}

func (f *fleet) Join(ctx context.Context, call sqlcollapse.FleetCall) (sqlcollapse.FleetAnswer, error) {
	m := f.member.Load()
	if m == nil {
		return sqlcollapse.FleetAnswer{}, nil
	}
	j := &join{member: m, call: call, name: f.keys.name(call.Key)}
	return j.wait(ctx)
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
