package sqltext

import "slices"

// The names by which PostgreSQL tells a transaction about itself.
var (
	clockWords      = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
	clockFuncs      = []string{"now", "age", "transaction_timestamp"}
	clockLiterals   = []string{"now", "today", "tomorrow", "yesterday"}
	txStatePrefixes = []string{
		"txid_", "pg_current_xact_", "pg_current_snapshot", "pg_export_snapshot", "pg_xact_status", "pg_stat_xact_",
		"pg_stat_get_xact_", "pg_stat_get_snapshot_",
	}
)

// readsTxState reports whether t, which follows prev in a query, reads the transaction's clock or identity.
func readsTxState(l *lexer, t, prev token) bool {
	switch {
	case t.kind == tokString:
		return NamesClock(l.textOf(t))
	case t.kind == tokOpen:
		return isName(prev) && oneOf(l.textOf(unquote(prev)), clockFuncs)
	case !isName(t) || t.end-t.start < len("localtime"):
		return false
	}
	s := l.textOf(unquote(t))
	return t.kind == tokWord && oneOf(s, clockWords) || namesTxState(s)
}

func namesTxState(name string) bool {
	return slices.ContainsFunc(txStatePrefixes, func(prefix string) bool { return hasPrefixFold(name, prefix) })
}

// NamesClock reports whether PostgreSQL could read a time in s that goes by the start of the transaction. It looks at
// every word, for the sake of 'today 10:00' and '[now,)'.
func NamesClock(s string) bool {
	for start, i := 0, 0; i <= len(s); i++ {
		if i == len(s) || lower(s[i]) < 'a' || lower(s[i]) > 'z' {
			if oneOf(s[start:i], clockLiterals) {
				return true
			}
			start = i + 1
		}
	}
	return false
}

func oneOf(s string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return equalFold(s, word) })
}
