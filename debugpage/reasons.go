package debugpage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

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
	sqlcollapse.ReasonUnknownFunc: "call a function that might write: list the function in ReadOnlyFuncs, if it only reads",
	sqlcollapse.ReasonCatalog:     "came while the catalog was slow to say what their views and policies do",
	sqlcollapse.ReasonScope:       "lack a scope, or have two that disagree: set a scope with WithScope or Config.Scope",
	sqlcollapse.ReasonArgument:    "have an argument that cannot be compared: pass a basic type or a driver.Valuer",
	sqlcollapse.ReasonOversize:    "have results that are too large, or lately could not be shared: see MaxResultBytes",
	sqlcollapse.ReasonUncopyable:  "return a value that cannot be copied",
	sqlcollapse.ReasonBufferFull:  "found the buffer for results full: close rows sooner, or raise MaxBufferedBytes",
	sqlcollapse.ReasonFailures:    "waited for shared queries that kept failing: see the statement's errors",
	sqlcollapse.ReasonMaxWaiters:  "found too many calls waiting for the same query: see MaxWaiters",
	sqlcollapse.ReasonMaxWait:     "waited too long for an in-flight query: see MaxWait",
}

// These are listed like reasons, though such a call could have been shared had another been the same.
const (
	keptApart sqlcollapse.Reason = "context_value"
	differs   sqlcollapse.Reason = "differs"
)

// tagsWithoutAge is listed like a reason too. Such a call is shared, but its tags suggest that it was meant to be cached.
const tagsWithoutAge sqlcollapse.Reason = "tags_without_age"

// inTransactions are the explanations that go by an event's Detail.
var inTransactions = map[engine.TxCause]string{
	engine.CauseNotEnabled: "are in transactions: set ShareInTx",
	engine.CauseIsolation:  "are in transactions that are not READ COMMITTED: use READ COMMITTED where it will do",
	engine.CauseStatement:  "follow a write or an unshared statement in their transaction: read first, and mark every read before them",
	engine.CauseClock:      "use their transaction's clock, as now() does: use statement_timestamp(), or pass the time",
	engine.CauseSession:    "are in transactions on a connection that was in use or changed by SET: begin on the pool, and use SET LOCAL",
	engine.CauseLongSetup:  "are in transactions with more than 32 statements or 64 KiB of setup: make several settings in one statement",
	engine.CauseServers:    "are in transactions on a pool that reaches several servers: connect to one server",
	engine.CauseUnknown:    "are in transactions on a server that does not answer as PostgreSQL does",
	engine.CauseWrites:     "write or lock, the server says, or follow a read in their transaction that did",
	engine.CauseFailure:    "are in transactions that had already failed",
	engine.CauseMode:       "are in transactions that began while sharing was off",
	engine.CauseClosing:    "are in transactions that went on while the pool was closing",
}

// Explanation completes the sentence "These reads …".
func (r reasonCount) Explanation() string {
	switch r.Reason {
	case keptApart:
		return "never repeat, because the driver reads a context value under the key " + r.Detail +
			" that keeps differing: name the key in Config.IgnoreValue, if its value does not decide rows"
	case tagsWithoutAge:
		return "have tags but no age in force, so they are not cached: set max-age, and leave Strict and OwnWrites off the context"
	case differs:
		return "do not repeat, because " + r.Detail + " differs each time" + cureFor(r.Detail)
	}
	return cmp.Or(inTransactions[engine.TxCause(r.Detail)], explanations[r.Reason], "ran alone ("+string(r.Reason)+")")
}

// timeArgument matches an event's Differs if that names a type such as time.Time, sql.NullTime or pgtype.Timestamptz.
var timeArgument = regexp.MustCompile(`Time(stamp(tz)?)?\)$`)

// cureFor takes an event's Differs. It has no cure for an id or a search term, which are meant to differ.
func cureFor(part string) string {
	switch {
	case timeArgument.MatchString(part):
		return ": round the time, with Truncate"
	case part == "a comment":
		return ": leave the comment out"
	case part == "the scope", part == "the transaction's setup":
		return ": leave out what does not decide rows, such as a request id"
	}
	return ""
}

// caution says how the cure for r can change a read's rows, if it can.
func (r reasonCount) caution() string {
	switch {
	case r.Reason == tagsWithoutAge:
		return "Their rows can then be as old as the age, after any change that evicts none of their tags." + notForDecisions
	case r.Reason == differs && timeArgument.MatchString(r.Detail):
		return "The rows are then those of the rounded time. They can lack a newer row, or have a row that has expired since." + notForDecisions
	case r.Reason == sqlcollapse.ReasonPinned && r.Detail == "":
		return "A read on the pool sees neither the transaction's writes, nor its snapshot, nor the connection's settings."
	case engine.TxCause(r.Detail) == engine.CauseIsolation:
		return "At READ COMMITTED, two reads of one transaction can see different states of the database."
	}
	return ""
}

// Culprit returns the function, keyword or type behind r, if it has one.
func (r reasonCount) Culprit() string {
	if inTransactions[engine.TxCause(r.Detail)] != "" || r.Reason == keptApart || r.Reason == differs {
		return ""
	}
	return r.Detail
}

// Matters reports whether r says more than the page's mode does, and the step that leaves ModeObserve.
func (r reasonCount) Matters() bool { return r.Reason != sqlcollapse.ReasonObserve }

// An obstacle is one explanation, and the reads that it is about.
type obstacle struct {
	reasonCount // the first
	reads       saving
	labels      []string
}

// obstacles returns the most frequent first.
func (r *report) obstacles() []obstacle {
	var all []obstacle
	for _, s := range r.Statements {
		for _, reason := range s.Reasons {
			if s.Write || !reason.Matters() && reason.Detail == "" {
				continue
			}
			i := slices.IndexFunc(all, func(o obstacle) bool { return o.Explanation() == reason.Explanation() })
			if i < 0 {
				i = len(all)
				all = append(all, obstacle{reasonCount: reason})
			}
			share := min(float64(reason.Calls)/float64(max(s.Executions, 1)), 1)
			all[i].reads = all[i].reads.plus(saving{reason.Calls, s.Executed.Time.scaled(share)})
			label := s.Label()
			if culprit := reason.Culprit(); culprit != "" {
				label += " (" + culprit + ")"
			}
			all[i].labels = append(all[i].labels, label)
		}
	}
	slices.SortStableFunc(all, func(a, b obstacle) int { return cmp.Compare(b.reads.Calls, a.reads.Calls) })
	return all
}

// obstacleSentences has one for each thing that keeps at least one in a hundred reads from being shared.
func (r *report) obstacleSentences() []string {
	sentences := []string{} // never nil, so that JSON has a list
	for _, o := range r.obstacles() {
		if o.reads.Calls*100 >= r.Total.Reads {
			sentences = append(sentences, percent(o.reads.Calls, r.Total.Reads)+" of reads "+o.Explanation()+".")
		}
	}
	return sentences
}

// obstacleSteps returns the obstacles that matter and have a cure, which in an explanation follows the colon.
func (r *report) obstacleSteps() []step {
	var steps []step
	for _, o := range r.obstacles() {
		why, cure, curable := strings.Cut(o.Explanation(), ": ")
		if curable && o.Matters() && r.matters(o.reads) {
			steps = append(steps, step{
				Kind:    stepObstacle,
				Title:   strings.TrimSuffix(sentence(cure), "."),
				Gain:    "Saves at most " + r.Share(o.reads) + ".",
				Notes:   []string{"These reads " + why + ": " + list(o.labels) + "."},
				Caution: o.caution(),
				Manual:  "observing.md#why-a-read-is-not-shared",
				saves:   o.reads,
			})
		}
	}
	return steps
}
