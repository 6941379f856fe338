package engine

import (
	"cmp"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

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
	cause, fix := advice(t.Cause, reason, detail)
	if cause == "" || w.statements.Load() >= maxWarnings || !w.first(topic{message, t.Redacted()}) {
		return
	}
	w.statements.Add(1)
	if detail != "" {
		cause += ": " + detail
	}
	w.Warn(message, "statement", t.Redacted(), "reason", string(reason), "cause", cause, "fix", fix)
}

func advice(textCause sqltext.Cause, reason Reason, detail string) (cause, fix string) {
	const unmark = "remove the mark, or add the comment /* sqlcollapse off */"
	switch {
	case reason == ReasonUnknownFunc:
		return "it calls a function that might write",
			"if the function only reads, list it in Config.ReadOnlyFuncs or add the comment /* sqlcollapse */"
	case reason == ReasonArgument:
		return "an argument cannot be compared exactly", "pass a basic type, a slice of one, or a driver.Valuer"
	case reason == ReasonBadOption && detail != "":
		return "an option of Allow has a negative duration", "give it zero or more"
	case reason == ReasonBadOption:
		return "its sqlcollapse comment has an unknown word, a bad duration, or words that disagree",
			"use strict, relaxed, max-age=2s, stale-while-revalidate=10s, stale-if-error=1m, global or off"
	case reason != ReasonUnsafe:
		return "", ""
	case textCause == sqltext.CauseDeniedFunc:
		return "it calls a function that writes, varies or depends on the connection", unmark
	case textCause == sqltext.CauseKeyword:
		return "it has a keyword that locks, writes, varies or depends on the connection", unmark
	case textCause == sqltext.CauseMultiple:
		return "it has more than one statement", "send one statement at a time"
	}
	return "it has an open quote or comment, a variable or a stray character", "check the text and Config.Dialect"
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
