package pipeline

import (
	"context"
	"errors"
)

// A joinedContext ends with its parent, or with any of the contexts that are added to it. pgx watches only one context
// in a round trip, and a tracer may return another for each statement.
type joinedContext struct {
	context.Context
	cancel context.CancelCauseFunc
}

func newJoinedContext(parent context.Context) *joinedContext {
	ctx, cancel := context.WithCancelCause(parent)
	return &joinedContext{ctx, cancel}
}

// alsoEndWith makes c end with other, until stop is called.
func (c *joinedContext) alsoEndWith(other context.Context) (stop func() bool) {
	return context.AfterFunc(other, func() { c.cancel(other.Err()) })
}

// Err tells a deadline from a cancellation, whichever context it came from.
func (c *joinedContext) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

// IsContextError reports whether a statement failed because a context ended, which may be one that a tracer returned.
// pgx then closes the connection, but the statement must not be tried again.
func IsContextError(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
