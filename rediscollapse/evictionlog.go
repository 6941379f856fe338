package rediscollapse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// The eviction log is the server's record of what was forgotten. lua/evictions.lua keeps it, in one slot of a cluster.
// A write adds to it (send.go), each process polls it (poll.go), and a flight checks its names in it (check.go).

const (
	epochSize    = 16
	positionSize = 32
)

// A position is a point in the eviction log. The log begins a new epoch whenever it may have lost an eviction, so
// positions of two epochs cannot be compared. The zero position is in no epoch.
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

// logProgress is how far this process knows the eviction log to have come. A server that is behind it has lost an
// eviction.
type logProgress struct {
	sync.Mutex
	received position // all up to here has been passed to the listeners
	sent     position // of this process's last eviction
	sentAt   time.Time
}

func (m *member) received() position {
	m.progress.Lock()
	defer m.progress.Unlock()
	return m.progress.received
}

// startLogOperation starts one of the operations of evictions.lua.
func (m *member) startLogOperation(ctx context.Context, operation string, received position, keys []string, args ...any) *command {
	m.progress.Lock()
	sent := m.progress.sent
	m.progress.Unlock()
	args = append([]any{rand.Text(), operation, received.String(), sent.String()}, args...)
	return m.start(ctx, evictionsScript, m.keys.logID, keys, args)
}

// A logReply is what evictions.lua returns.
type logReply struct {
	clockReading
	head          position
	epochBegan    serverTime
	hasServerID   bool // the server gave its replication id
	fromOperation replyValues
}

var errLogReply = errors.New("the eviction log's reply is malformed")

// parseLogReply is for a command that has ended.
func parseLogReply(c *command) (logReply, error) {
	values, err := valuesOf(c, 5)
	if err != nil {
		return logReply{}, err
	}
	head, _, ok := cutPosition(values.text(0))
	if !ok {
		return logReply{}, errLogReply
	}
	return logReply{
		clockReading:  clockReading{sentAt: c.sentAt, now: values.time(1)},
		head:          head,
		epochBegan:    values.time(2),
		hasServerID:   values.flag(3),
		fromOperation: values.list(4),
	}, nil
}

// waitForLog waits for a poll or an eviction, and notes whether the log can be reached.
func (m *member) waitForLog(ctx context.Context, c *command) (logReply, error) {
	if err := m.wait(ctx, c, nil); err != nil {
		return logReply{}, m.noteLogFailure(ctx, err)
	}
	r, err := parseLogReply(c)
	if err != nil {
		return logReply{}, m.noteLogFailure(ctx, err)
	}
	m.noteLogReachable()
	m.resendIfLost(r)
	return r, nil
}

func (m *member) noteLogReachable() {
	if m.logDown.Swap(nil) != nil {
		m.log().Info("rediscollapse: the server is back, and evictions reach the other instances again")
	}
}

// noteLogFailure returns the error to report for a command on the log that failed with err.
func (m *member) noteLogFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if isMigrating(err) {
		m.noteLogReachable()
		return errMigrating
	}
	down := fmt.Errorf("rediscollapse: %w", err)
	if m.logDown.Swap(&down) == nil {
		m.log().Warn("rediscollapse: evictions cannot reach the server, and will be sent when it is back", "error", down)
	}
	return down
}

var errMigrating = errors.New("rediscollapse: the eviction log is moving to another cluster node")

// isMigrating reports whether a script failed because its keys are split between two nodes of a cluster. A key that
// does not exist counts as being on the other node, so this can last for all of a slot's migration.
func isMigrating(err error) bool {
	return redis.HasErrorPrefix(err, "TRYAGAIN") || redis.HasErrorPrefix(err, "ASK ") ||
		strings.Contains(err.Error(), "non local key") // the script deleted a key, and then used it
}
