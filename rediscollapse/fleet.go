// Package rediscollapse lets many processes share one execution of a query, through Redis or Valkey:
//
//	fleet, err := rediscollapse.New(client, rediscollapse.Config{Namespace: "shop/reader", Secret: secret})
//	...
//	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{Fleet: fleet})
//
// One process runs the query, and the others fetch its encrypted result. A tagged write or a Forget method evicts in all
// of them. While Redis is down, each process works alone, and no query fails because of that.
//
// docs/fleet.md is the manual.
package rediscollapse

import (
	"cmp"
	"context"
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

// Config describes a fleet. Processes share results only if Namespace and Secret are the same. While processes of
// one Namespace differ in their Secret or Redis database, they warn and use no cached result.
type Config struct {
	// Namespace names the database, the role and the session settings. Processes that could get different rows
	// for one query must have different namespaces. It is required.
	Namespace string

	// Secret is the key from which the fleet's keys are derived: at least 16 random bytes. It is required.
	Secret []byte

	// Lease is how long the others wait for a process that died during a query. Zero means 3 seconds.
	Lease time.Duration

	// Timeout is how long the server may take over a command before it counts as down, whatever the client's own
	// timeouts and retries. A process that waits for a message also asks again this often. Zero means 400 ms.
	Timeout time.Duration

	// Logger is told of outages, and of processes with another Secret or Redis database. Nil means slog.Default().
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
	value := reflect.ValueOf(client)
	switch {
	case client == nil || value.Kind() == reflect.Pointer && value.IsNil():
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
	return &fleet{
		client:  client,
		router:  newRouter(client, cfg.Timeout),
		keys:    keys,
		lease:   cfg.Lease,
		timeout: cfg.Timeout,
		logger:  cfg.Logger,
	}, nil
}

var _ sqlcollapse.ForgettingFleet = (*fleet)(nil)

type fleet struct {
	client  redis.UniversalClient
	router  *router
	keys    keys
	lease   time.Duration
	timeout time.Duration
	logger  *slog.Logger
	history clockHistory

	mu       sync.Mutex
	attached int
	member   atomic.Pointer[member] // nil while nothing is attached; changed under mu
}

func (f *fleet) log() *slog.Logger { return cmp.Or(f.logger, slog.Default()) }

func (f *fleet) Attach() (detach func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.attached++
	if f.attached == 1 {
		f.member.Store(f.startMember())
	}
	return sync.OnceFunc(f.detach)
}

func (f *fleet) detach() {
	var last *member
	f.mu.Lock()
	f.attached--
	if f.attached == 0 {
		last = f.member.Swap(nil)
	}
	f.mu.Unlock()
	if last != nil {
		last.stop()
	}
}

func (f *fleet) Join(ctx context.Context, call sqlcollapse.FleetCall) (sqlcollapse.FleetAnswer, error) {
	m := f.member.Load()
	if m == nil {
		return sqlcollapse.FleetAnswer{}, nil
	}
	j := &join{member: m, call: call, id: f.keys.queryID(call.Key), uncached: m.mismatches.present.Load()}
	if j.uncached {
		j.call.MaxAge = 0
	}
	return j.run(ctx)
}
