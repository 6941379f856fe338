package rediscollapse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"
)

// The ledger is the server's account of what was forgotten, which lua/ledger.lua keeps in one slot of a cluster.
// A flight has it vouch for its names, a listener polls it, and a write tells it.

const epochSize, positionSize = 16, 32

// A position is a point in the ledger. Those of two epochs cannot be compared, and the zero position is in none.
type position struct {
	epoch string
	count int64
}

func (p position) String() string {
	if p.epoch == "" {
		return ""
	}
	return fmt.Sprintf("%s%016d", p.epoch, p.count)
}

// cutPosition returns the position that s begins with, and the rest.
func cutPosition[T string | []byte](s T) (_ position, rest T, ok bool) {
	if len(s) < positionSize {
		return position{}, rest, false
	}
	count, err := strconv.ParseInt(string(s[epochSize:positionSize]), 10, 64)
	return position{string(s[:epochSize]), count}, s[positionSize:], err == nil
}

// marks are how far this process knows the ledger to have come. A server that is behind them has lost a forget.
type marks struct {
	sync.Mutex
	heard  position // all up to here has been passed to the listeners
	told   position // of this process's last forget
	toldAt time.Time
}

// startLedger sends one of ledger.lua's operations.
func (m *member) startLedger(ctx context.Context, operation string, heard position, names []uint64, args ...any) *command {
	m.marks.Lock()
	told := m.marks.told
	m.marks.Unlock()
	args = append([]any{rand.Text(), operation, heard.String(), told.String()}, args...)
	return m.run(ctx, ledgerScript, m.keys.ledger, m.keys.ledgerKeys(names), args)
}

func (m *member) heard() position {
	m.marks.Lock()
	defer m.marks.Unlock()
	return m.marks.heard
}

// A ledgerReply is what ledger.lua returns.
type ledgerReply struct {
	reading
	head       position
	born       stamp // of head's epoch
	identified bool  // the server gave its replication id
	values     []any
}

var errLedgerReply = errors.New("the ledger's reply is malformed")

// parseLedgerReply is for a command that has succeeded.
func parseLedgerReply(c *command) (ledgerReply, error) {
	all, _ := c.cmd.Slice()
	if len(all) != 5 {
		return ledgerReply{}, errLedgerReply
	}
	text, _ := all[0].(string)
	now, _ := all[1].(int64)
	born, _ := all[2].(int64)
	values, _ := all[4].([]any)
	head, _, ok := cutPosition(text)
	if !ok {
		return ledgerReply{}, errLedgerReply
	}
	return ledgerReply{reading{c.left, stamp(now)}, head, stamp(born), all[3] == int64(1), values}, nil
}
