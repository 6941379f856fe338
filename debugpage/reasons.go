package debugpage

import (
	"cmp"
	"slices"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// explanations complete the sentence "These reads …".
var explanations = map[sqlcollapse.Reason]string{
	sqlcollapse.ReasonModeOff:     "ran in ModeOff",
	sqlcollapse.ReasonObserve:     "ran in ModeObserve",
	sqlcollapse.ReasonBypass:      "are under Bypass, or their comment says off",
	sqlcollapse.ReasonWrite:       "are writes",
	sqlcollapse.ReasonPinned:      "are in a transaction or on a connection that their caller holds: read on the pool where you can",
	sqlcollapse.ReasonBadOption:   "have a comment that is not understood, or a negative duration: correct the mark",
	sqlcollapse.ReasonBadTag:      "have a tag that is malformed, lacks its argument or is past a limit: correct the tag",
	sqlcollapse.ReasonUnsafe:      "lock, vary or depend on their connection, perhaps behind a view or policy, and cannot be shared",
	sqlcollapse.ReasonUnknownFunc: "call a function that might write: if it only reads, list it in ReadOnlyFuncs",
	sqlcollapse.ReasonCatalog:     "came while the catalog was slow to say what their views and policies do",
	sqlcollapse.ReasonScope:       "lack a scope, or have two that disagree: set one with WithScope or Config.Scope",
	sqlcollapse.ReasonArgument:    "have an argument that cannot be compared: pass a basic type or a driver.Valuer",
	sqlcollapse.ReasonOversize:    "have results that are too large, or lately could not be shared: see MaxResultBytes",
	sqlcollapse.ReasonUncopyable:  "return a value that cannot be copied",
	sqlcollapse.ReasonBufferFull:  "found the buffer for results full: close rows sooner, or raise MaxBufferedBytes",
	sqlcollapse.ReasonMaxWaiters:  "found too many calls waiting for the same query: see MaxWaiters",
	sqlcollapse.ReasonMaxWait:     "waited too long for an in-flight query: see MaxWait",
}

// keptApart is listed like a reason, though such a call could have been shared had another had its value.
const keptApart sqlcollapse.Reason = "context_value"

// inTransactions are the explanations that go by an event's Detail.
var inTransactions = map[engine.TxCause]string{
	engine.CauseNotEnabled: "are in transactions: set ShareInTx",
	engine.CauseIsolation:  "are in transactions that are not READ COMMITTED: use that level where it will do",
	engine.CauseStatement:  "follow a write or an unshared statement in their transaction: read first, and mark every read before them",
	engine.CauseClock:      "use their transaction's clock, as now() does: use statement_timestamp(), or pass the time",
	engine.CauseSession:    "are in transactions on a connection that was in use or changed by SET: begin on the pool, and use SET LOCAL",
	engine.CauseLongSetup:  "are in transactions with more than 32 statements or 64 KiB of setup: make several settings in one statement",
	engine.CauseServers:    "are in transactions on a pool that reaches several servers: connect to one",
	engine.CauseUnknown:    "are in transactions on a server that does not answer as PostgreSQL does",
	engine.CauseWrites:     "write or lock, the server says, or follow a read in their transaction that did",
	engine.CauseFailure:    "are in transactions that had already failed",
	engine.CauseMode:       "are in transactions that began while sharing was off",
	engine.CauseClosing:    "are in transactions that went on while the handle was closing",
}

// Explanation completes the sentence "These reads …".
func (r reasonCount) Explanation() string {
	if r.Reason == keptApart {
		return "never repeat, because the driver reads a context value under the key " + r.Detail +
			" that keeps differing: if it does not decide rows, name it in Config.IgnoreValue"
	}
	return cmp.Or(inTransactions[engine.TxCause(r.Detail)], explanations[r.Reason], "ran alone: "+string(r.Reason))
}

// Culprit returns the function, keyword or type behind r, if it has one.
func (r reasonCount) Culprit() string {
	if inTransactions[engine.TxCause(r.Detail)] != "" {
		return ""
	}
	return r.Detail
}

// Matters reports whether r says more than the page's mode does.
func (r reasonCount) Matters() bool { return r.Reason != sqlcollapse.ReasonObserve || r.Detail != "" }

// obstacles returns a sentence for each thing that keeps at least one in a hundred reads from being shared.
func obstacles(statements []statement, reads int64) []string {
	type obstacle struct {
		explanation string
		calls       int64
	}
	var all []obstacle
	for _, s := range statements {
		for _, r := range s.Reasons {
			if !r.Matters() || s.reads() == 0 {
				continue
			}
			i := slices.IndexFunc(all, func(o obstacle) bool { return o.explanation == r.Explanation() })
			if i < 0 {
				i, all = len(all), append(all, obstacle{explanation: r.Explanation()})
			}
			all[i].calls += r.Calls
		}
	}
	slices.SortStableFunc(all, func(a, b obstacle) int { return cmp.Compare(b.calls, a.calls) })
	sentences := []string{} // never nil, so that JSON has a list
	for _, o := range all {
		if o.calls*100 >= reads {
			sentences = append(sentences, percent(o.calls, reads)+" of reads "+o.explanation+".")
		}
	}
	return sentences
}
