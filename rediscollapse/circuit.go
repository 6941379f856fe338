package rediscollapse

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const probeEvery = 500 * time.Millisecond

// A circuit is a circuit breaker that is used once. It breaks at the first failure, and from then on no query waits
// for the server. When the server is back, a new circuit replaces it.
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

// waitOrBreak returns nil if c succeeds. If c fails or is late, it breaks the circuit.
func (m *member) waitOrBreak(ctx context.Context, c *command) error {
	circuit := m.circuit.Load()
	err := m.wait(ctx, c, circuit.broken)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	circuit.once.Do(func() {
		circuit.err = fmt.Errorf("rediscollapse: %w", err)
		close(circuit.broken)
		go m.probeUntilBack(circuit, c.id)
	})
	return circuit.err
}

// probeUntilBack replaces a broken circuit once the server works again, so that no query has to find out. It probes
// the keys that failed, which in a cluster leads to the node that failed.
func (m *member) probeUntilBack(broken *circuit, id keyID) {
	if m.life.Err() != nil {
		return
	}
	logger := m.log()
	logger.Warn("rediscollapse: the server failed, so this process collapses by itself", "error", broken.err)
	for sleep(m.life, probeEvery) {
		probe := m.start(m.life, probeScript, id, id.probeKeys(), nil)
		if m.wait(m.life, probe, nil) == nil {
			m.circuit.Store(newCircuit())
			close(broken.replaced)
			logger.Info("rediscollapse: the server is back")
			return
		}
	}
}
