package sqlcollapse

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
)

// A MissedEviction says that the rows of a cached read have changed, though nothing evicted them. Callers may have been
// given the old rows. Like an [Event], it holds no argument, literal or row's value. Its fields are:
//
//	Read   Statement
//	Writes []SuspectWrite // the likeliest first; empty if this sql.DB has made none that could be why
//	Cause  string         // what probably went wrong
//	Fix    string         // what to do about it
//	Count  int64          // how often this read has missed an eviction
//
//	Fingerprint uint64 // of the read, as in an Event
//
// It may gain fields.
type MissedEviction = check.Finding

// A Statement describes a read or a write in a [MissedEviction]. Its fields are Statement, Name, Tables, Tags and
// ContextTags, as in an [Event].
type Statement = check.Statement

// A SuspectWrite is a write that may have changed a read's rows. Its fields are Write, a [Statement], and Why, a clause
// such as "it has no tag".
type SuspectWrite = check.Suspect

// MissedEvictions returns the latest [MissedEviction] of each read that has had one, the most frequent first.
func (h *handle) MissedEvictions() []MissedEviction { return h.core.MissedEvictions() }

// WaitForChecks returns once the checks that have begun, as under [Config].CheckHits, have ended and their findings are
// counted. It is for tests. Where a check has found other rows it takes a few seconds, since an eviction may still be on
// its way. It fails only if ctx ends.
func (h *handle) WaitForChecks(ctx context.Context) error { return h.core.WaitForChecks(ctx) }
