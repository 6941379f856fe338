package rediscollapse

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// A command is a script that is on its way to the server and back.
type command struct {
	id     keyID
	sentAt time.Time
	done   chan struct{}
	cmd    *redis.Cmd // set before done closes
}

// startQueryScript starts one of the scripts about a query.
func (m *member) startQueryScript(ctx context.Context, script *redis.Script, id keyID, token string, args ...any) *command {
	return m.start(ctx, script, id, id.queryKeys(token), append([]any{token}, args...))
}

// start runs a script on a goroutine of its own, because by default go-redis reads a reply without regard to the
// context's deadline. Only ctx's values are used.
func (m *member) start(ctx context.Context, script *redis.Script, id keyID, keys []string, args []any) *command {
	c := &command{id: id, sentAt: time.Now(), done: make(chan struct{})}
	go func() {
		defer close(c.done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), m.timeout) // this at least ends its retries
		defer cancel()
		c.cmd = script.Run(ctx, m.router.clientFor(ctx, id), keys, args...)
	}()
	return c
}

// wait returns c's error. It gives up after the timeout, when ctx ends, or when stop closes.
func (m *member) wait(ctx context.Context, c *command, stop <-chan struct{}) error {
	late := time.NewTimer(m.timeout)
	defer late.Stop()
	select {
	case <-c.done:
	case <-late.C:
	case <-ctx.Done():
	case <-stop:
	}
	var err error
	select {
	case <-c.done:
		err = c.cmd.Err()
	default:
		err = fmt.Errorf("no reply within %v", m.timeout)
	}
	if err != nil && ctx.Err() == nil {
		m.router.noteFailure(c.id, err)
	}
	return err
}

// A replyValues is a script's reply. A value of another type than expected reads as zero.
type replyValues []any

// valuesOf returns the reply of a command that has ended, which must have n values.
func valuesOf(c *command, n int) (replyValues, error) {
	values, err := c.cmd.Slice()
	if err != nil {
		return nil, err
	}
	if len(values) != n {
		return nil, fmt.Errorf("a reply has %d values, not %d", len(values), n)
	}
	return values, nil
}

func (v replyValues) text(i int) string {
	s, _ := v[i].(string)
	return s
}

func (v replyValues) number(i int) int64 {
	n, _ := v[i].(int64)
	return n
}

func (v replyValues) list(i int) replyValues {
	list, _ := v[i].([]any)
	return list
}

func (v replyValues) time(i int) serverTime { return serverTime(v.number(i)) }
func (v replyValues) flag(i int) bool       { return v.number(i) == 1 }
