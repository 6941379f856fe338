package ctxvalues

import (
	"context"
	"reflect"
)

// Same reports whether a and b are known to be one context. It is cautious, because comparing two can panic.
func Same(a, b context.Context) bool {
	return (reflect.TypeOf(a).Kind() == reflect.Pointer || a == context.Background() || reflect.ValueOf(a).Comparable()) && a == b
}

// WithValuesOf returns a context that ends with ctx and has the values of another, which may have ended. If that is
// nil it returns ctx.
func WithValuesOf(ctx, values context.Context) context.Context {
	if values == nil || Same(ctx, values) {
		return ctx
	}
	return &Mixed{ctx, context.WithoutCancel(values)}
}

// A Mixed context ends with its Context, and has the values of another.
type Mixed struct {
	context.Context
	Values context.Context
}

// Value implements [context.Context].
func (c *Mixed) Value(key any) any { return c.Values.Value(key) }
