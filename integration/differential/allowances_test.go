package differential

import (
	"context"
	"strings"
)

// These are all the differences from the bare pool that a script may show, each beside its passage in the manual.
// Cached results need none: every write in a script has the right tags.

// firstError is for calls of which an earlier one's error may come from a later one.
//
// docs/tenancy.md: "An error of BEGIN or the setup comes from the first statement that needs the server."
func firstError(outcomes ...outcome) outcome {
	for _, o := range outcomes {
		if o.err != nil {
			return o
		}
	}
	return outcomes[len(outcomes)-1]
}

// anyError is for the calls that follow an interrupted statement. The bare pool has lost the transaction's connection
// by then, which a held-back transaction may never have had.
//
// docs/tenancy.md: "After a read has failed, shared or not, later statements fail and Commit commits nothing."
func anyError(o outcome) string {
	if o.err != nil {
		return "an error"
	}
	return o.String()
}

// contextError is for an interrupted statement. lib/pq reports the server's answer to its request to cancel, and a
// caller that waits for a shared query reports its context's error.
//
// docs/limits.md: "A caller's context ends, even the first caller's." "That caller returns".
func contextError(o outcome, cause error) outcome {
	const queryCanceled = "57014"
	if o.err != nil && (errorName(o.err) == queryCanceled || errorName(o.err) == context.Canceled.Error()) {
		o.err = cause
	}
	return o
}

// mayGetAnothersRows reports whether a caller whom the hook refuses may be answered all the same.
//
// docs/tenancy.md: a global statement is "shared across scopes, context values and setups."
func mayGetAnothersRows(c call) bool { return c.global && c.tenant == suspended }

// takesSnapshotLater reports whether a setup would take the transaction's snapshot on the bare pool, but not yet on
// the wrapped one. Scripts send such a setup through Query, which runs it at once.
//
// docs/tenancy.md: "BEGIN and the setup are held back until a statement needs the server."
func takesSnapshotLater(s settings, setup statement) bool {
	return s.RepeatableRead && strings.HasPrefix(setup.sql, "SELECT")
}
