package engine

import (
	"cmp"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// maxWarnings bounds the memory and the log lines that ever-new statements can cause.
const maxWarnings = 2048

// Warnings tells the user, once each, about marks and settings that have no effect.
type Warnings struct {
	logger     *slog.Logger
	given      sync.Map // of topic
	statements atomic.Int64
}

type topic struct{ message, about string }

// Once logs a message, unless it has done so before.
func (w *Warnings) Once(message string, attrs ...any) {
	if w.first(topic{message: message}) {
		w.Warn(message, attrs...)
	}
}

// Warn logs a message. The default logger is looked up late, because programs often set it after they have
// registered their drivers.
func (w *Warnings) Warn(message string, attrs ...any) {
	cmp.Or(w.logger, slog.Default()).Warn("sqlcollapse: "+message, attrs...)
}

func (w *Warnings) first(t topic) bool {
	if _, given := w.given.Load(t); given {
		return false
	}
	t.about = strings.Clone(t.about)
	_, given := w.given.LoadOrStore(t, nil)
	return !given
}

// ranAlone warns if reason is a fault of the marked query's own.
func (w *Warnings) ranAlone(t *sqltext.Text, reason Reason, detail string) {
	const message = "a marked query runs alone"
	cause, fix := advice(t, reason)
	if reason == ReasonPinned {
		cause, fix = txAdvice(TxCause(detail))
	}
	if cause != "" && TxCause(detail) == CauseClock && t.Hidden.ClockBehind != "" {
		cause += ", in " + t.Hidden.ClockBehind
	}
	switch {
	case cause == "":
	case TxCause(detail) == CauseNotEnabled:
		w.Once(message, "statement", t.Redacted(), "reason", string(reason), "cause", cause, "fix", fix)
	case w.firstAbout(t, message):
		if detail != "" && reason != ReasonPinned {
			cause += ": " + detail
		}
		w.Warn(message, "statement", t.Redacted(), "reason", string(reason), "cause", cause, "fix", fix)
	}
}

func (w *Warnings) firstAbout(t *sqltext.Text, message string) bool {
	if w.statements.Load() >= maxWarnings || !w.first(topic{message, t.Redacted()}) {
		return false
	}
	w.statements.Add(1)
	return true
}

func txAdvice(why TxCause) (cause, fix string) {
	switch why {
	case CauseNotEnabled:
		return "it is in a transaction", "set Config.ShareInTx, to share a transaction's reads until it writes or locks"
	case CauseIsolation:
		return "its transaction is not at READ COMMITTED", "begin the transaction at that level, or remove the mark"
	case CauseStatement:
		return "its transaction has already run a write, or a statement that was not marked or could not be shared",
			"mark the reads before it, move it before the write, or remove the mark"
	case CauseLongSetup:
		return "its transaction has more than 32 statements or 64 KiB of setup", "make several settings in one statement"
	case CauseServers:
		return "the connections reach several servers, so a later read could go to one that lags behind",
			"connect to one server, or remove the mark"
	case CauseUnknown:
		return "the server does not answer as PostgreSQL does", "leave Config.ShareInTx off"
	case CauseWrites:
		return "the server says that it writes or locks, or that an earlier read of its transaction did",
			"remove the mark, or add the comment /* sqlcollapse off */"
	case CauseClock:
		return "it reads its transaction's clock, as now() does",
			"use statement_timestamp(), or pass the time as an argument; a word such as 'now' in an argument or setting counts too"
	case CauseSession:
		return "its transaction began on a sql.Conn that was in use, or after a SET or BEGIN that was sent outside one",
			"begin the transaction on the sql.DB, use SET LOCAL, or name the level READ COMMITTED"
	}
	return "", ""
}

const tagFix = "write /* sqlcollapse tag=name tag=other:$1 */, with a string, an integer or a UUID as the argument"

func (w *Warnings) forgotAll(t *sqltext.Text, why string) {
	if message := "a write forgets every cached result, because its tags are not understood"; w.firstAbout(t, message) {
		w.Warn(message, "statement", t.Redacted(), "cause", why, "fix", tagFix)
	}
}

func advice(t *sqltext.Text, reason Reason) (cause, fix string) {
	const unmark = "remove the mark, or add the comment /* sqlcollapse off */"
	switch {
	case reason == ReasonUnknownFunc && t.Hidden.Unreadable:
		return "it reads a view whose text the role may not see",
			"grant SHOW VIEW; or, if the view only reads, list it in Config.ReadOnlyFuncs or add the comment /* sqlcollapse */"
	case reason == ReasonUnsafe && t.Hidden.Behind != "":
		return "a view or policy that it reads locks, writes, varies or depends on the connection",
			"take that out of the view or policy; or " + unmark
	case reason == ReasonUnknownFunc:
		return "it calls a function that might write",
			"if the function only reads, list it in Config.ReadOnlyFuncs or add the comment /* sqlcollapse */; " +
				"on PostgreSQL it is enough to declare it, and all that it calls, STABLE"
	case reason == ReasonArgument:
		return "an argument cannot be compared exactly", "pass a basic type, a slice of one, or a driver.Valuer"
	case reason == ReasonBadTag:
		return "its tags are not understood", tagFix
	case reason == ReasonBadOption && !t.Marker.Invalid:
		return "an option of Allow has a negative duration", "give it zero or more"
	case reason == ReasonBadOption:
		return "its sqlcollapse comment is not understood",
			"use strict, own-writes, relaxed, max-age=2s, stale-while-revalidate=10s, stale-if-error=1m, tag=user:$1, global, local or off"
	case reason != ReasonUnsafe:
		return "", ""
	case t.Cause == sqltext.CauseDeniedFunc:
		return "it calls a function that writes, varies or depends on the connection", unmark
	case t.Cause == sqltext.CauseKeyword:
		return "it has a keyword that locks, writes, varies or depends on the connection", unmark
	case t.Cause == sqltext.CauseMultiple:
		return "it has more than one statement", "send one statement at a time"
	}
	return "it has an open quote or comment, a variable or a stray character", "check the text and Config.Dialect"
}

func (w *Warnings) ignoredGlobal(t *sqltext.Text) {
	const message = "the word global is ignored, because the rows may not be the same for everyone"
	if w.firstAbout(t, message) {
		w.Warn(message, "statement", t.Redacted(), "cause", "they may depend on "+t.Hidden.NotGlobal,
			"fix", "remove the word, or read only tables that have no row policy, by names with their schema")
	}
}

// missedEviction warns once for each read and cause, and for each write that is plainly wrong.
func (w *Warnings) missedEviction(t *sqltext.Text, f *check.Finding) {
	about := f.Cause
	if check.HasPlainFault(f) {
		about = f.Writes[0].Write.Statement
	}
	if !w.firstAbout(t, about) {
		return
	}
	writes := make([]string, len(f.Writes))
	for i, write := range f.Writes {
		writes[i] = write.String()
	}
	w.Warn("missed eviction: the rows of a cached read changed, and nothing evicted them",
		"statement", f.Read.String(), "cause", f.Cause, "writes", strings.Join(writes, "; "), "fix", f.Fix)
}

func (w *Warnings) catalogRefused(err error) {
	w.Once("the database's catalog did not answer, so what views and row policies do is not known", "error", err,
		"fix", "let the role read the catalog, and the pool open two connections; until then, mark no read whose view or policy locks, writes or varies")
}

func (w *Warnings) opaqueValue(keyType string) {
	w.aboutValue(keyType, "marked queries run alone, because the driver reads a context value that cannot be compared")
}

func (w *Warnings) valueNeverShared(keyType string) {
	w.aboutValue(keyType, "marked queries are not shared, because the driver reads a context value that keeps differing")
}

// aboutValue warns once for each type of key. It never logs a value.
func (w *Warnings) aboutValue(keyType, message string) {
	if w.first(topic{"context value", keyType}) {
		w.Warn(message, "key", keyType, "fix", "if the value does not decide rows, have Config.IgnoreValue return true "+
			"for its key; if it does, give calls a scope that stands for it, with WithScope or Config.Scope")
	}
}

func (w *Warnings) forgotNothing(method string) {
	w.Once(method+" forgot nothing, because its context has no scope",
		"fix", "pass a context with the scope of the reads, or call ForgetAll")
}

func (w *Warnings) forgotNoRead() {
	w.Once("Forget forgot nothing, because its text is not a query", "fix", "pass the text of the read, not of the write")
}
