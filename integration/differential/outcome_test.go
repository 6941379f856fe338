package differential

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// An outcome is all that a program sees of one call.
type outcome struct {
	result string
	err    error
}

func (o outcome) String() string {
	if o.err == nil {
		return strings.TrimSpace("ok " + o.result)
	}
	return strings.TrimSpace(o.result + " error: " + errorName(o.err))
}

// errorName leaves out the words that drivers put around an error that a program can test for.
func errorName(err error) string {
	var fromServer interface{ SQLState() string }
	if errors.As(err, &fromServer) {
		return fromServer.SQLState()
	}
	for _, known := range []error{context.Canceled, context.DeadlineExceeded, errSuspended} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	return err.Error()
}

// A table prints rows, with the names and Go types of the first.
type table struct{ strings.Builder }

func (t *table) add(names []string, values []any) {
	if t.Len() == 0 {
		for i, v := range values {
			fmt.Fprintf(t, "%s:%T ", names[i], v)
		}
	}
	fmt.Fprintf(t, "%v ", values)
}
