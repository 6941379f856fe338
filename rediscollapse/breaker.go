package rediscollapse

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const probeEvery = time.Second

// A circuit lasts from one recovery of the server to the next. It breaks at the first failure, and from then on
// nothing waits for the server.
type circuit struct {
	once     sync.Once
	err      error // set before broken closes
	broken   chan struct{}
	replaced chan struct{}
}

func newCircuit() *circuit {
	return &circuit{broken: make(chan struct{}), replaced: make(chan struct{})}
}

// failure returns what broke c, or nil.
func (c *circuit) failure() error {
	select {
	case <-c.broken:
		return c.err
	default:
		return nil
	}
}

// A command is a script that is on its way to the server and back.
type command struct {
	name name
	left time.Time
	done chan struct{}
	cmd  *redis.Cmd // set before done closes
}

// start runs one of the scripts about a query.
func (m *member) start(ctx context.Context, script *redis.Script, n name, token string, args ...any) *command {
	return m.run(ctx, script, n, n.keys(token), append([]any{token}, args...))
}

// run runs a script on a goroutine of its own, because a go-redis client ignores a context's deadline unless
// it was configured not to. Only ctx's values are used.
func (m *member) run(ctx context.Context, script *redis.Script, n name, keys []string, args []any) *command {
	c := &command{name: n, left: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.timeout) // this at least ends its retries
		defer cancel()
		c.cmd = script.Run(ctx, m.client, keys, args...)
	}()
	return c
}

// await returns nil if c has succeeded. If c fails or is late, the circuit breaks.
func (m *member) await(ctx context.Context, c *command) error {
	circuit := m.circuit.Load()
	err := c.wait(ctx.Done(), circuit.broken, m.timeout)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	circuit.once.Do(func() {
		circuit.err = fmt.Errorf("rediscollapse: %w", err)
		close(circuit.broken)
		go m.mend(circuit, c.name)
	})
	return circuit.err
}

// wait returns c's error, or gives up after timeout or when one of the channels closes.
func (c *command) wait(stop1, stop2 <-chan struct{}, timeout time.Duration) error {
	late := time.NewTimer(timeout)
	defer late.Stop()
	select {
	case <-c.done:
	case <-stop1:
	case <-stop2:
	case <-late.C:
	}
	select {
	case <-c.done:
		return c.cmd.Err()
	default:
		return fmt.Errorf("no reply within %v", timeout)
	}
}

// mend replaces a broken circuit once the server works again, so that no query has to find out. It probes under
// the name that failed, which in a cluster leads to the node that did.
func (m *member) mend(broken *circuit, n name) {
	if m.life.Err() != nil {
		return
	}
	logger := m.log()
	logger.Warn("rediscollapse: the server failed, so this process collapses by itself", "error", broken.err)
	for sleep(m.life, probeEvery) {
		probe := m.start(m.life, probeScript, n, "probe")
		if probe.wait(m.life.Done(), nil, m.timeout) == nil {
			m.circuit.Store(newCircuit())
			close(broken.replaced)
			logger.Info("rediscollapse: the server is back")
			return
		}
	}
}
