package sqltext

// keywordLengths has, for each first letter, a bit for the length of each word that keyword looks for.
var keywordLengths = [32]uint32{
	'b' & 31: 1 << len("by"),
	'c' & 31: 1<<len("current_user") | 1<<len("current_role") | 1<<len("current_schema"),
	'd' & 31: 1 << len("delete"),
	'f' & 31: 1 << len("for"),
	'i' & 31: 1 << len("into"),
	'm' & 31: 1 << len("mode"),
	's' & 31: 1<<len("share") | 1<<len("select") | 1<<len("system_user") | 1<<len("session_user") |
		1<<len("sql_calc_found_rows"),
	't' & 31: 1 << len("tablesample"),
	'u' & 31: 1<<len("update") | 1<<len("user"),
	'v' & 31: 1<<len("value") | 1<<len("values"),
}

// mayMatter spares nearly every word the call of keyword.
func mayMatter(word string) bool { return keywordLengths[word[0]&31]>>uint(len(word))&1 != 0 }

// keyword blames t, which is about to join the trail, if it is a denied keyword or ends a denied phrase. Only
// a statement that starts with WITH can look like a query and be a write.
func (a *Analyzer) keyword(r *reading, t token, with bool) {
	l, tr := &r.lex, &r.trail
	p1, p2 := tr.back(0), tr.back(1)
	write := CauseKeyword
	if with {
		write = CauseNotQuery
	}
	var buf [32]byte
	switch string(appendLower(buf[:0], l.textOf(t))) {
	case "update":
		if l.is(p1, "for") || l.is(p1, "key") {
			r.blame(CauseKeyword, "FOR UPDATE")
		} else {
			r.blame(write, "UPDATE")
		}
	case "delete":
		r.blame(write, "DELETE")
	case "into":
		switch {
		case l.is(p1, "insert"), l.is(p2, "or"): // SQLite's INSERT OR IGNORE INTO
			r.blame(write, "INSERT")
		case l.is(p1, "merge"):
			r.blame(write, "MERGE")
		case l.is(p1, "replace"):
			r.blame(write, "REPLACE")
		default:
			r.blame(CauseKeyword, "INTO")
		}
	case "share":
		if l.is(p1, "for") {
			r.blame(CauseKeyword, "FOR SHARE")
		} else if l.is(p1, "key") && l.is(p2, "for") {
			r.blame(CauseKeyword, "FOR KEY SHARE")
		}
	case "mode":
		if l.is(p1, "share") && l.is(p2, "in") {
			r.blame(CauseKeyword, "LOCK IN SHARE MODE")
		}
	case "for":
		if l.is(p1, "value") && l.is(p2, "next") {
			r.blame(CauseKeyword, "NEXT VALUE FOR")
		} else if l.is(p1, "value") && l.is(p2, "previous") {
			r.blame(CauseKeyword, "PREVIOUS VALUE FOR")
		}
	case "value", "values":
		if a.mayBe(MySQL) && followsSelectNext(l, tr) && l.is(l.peek(), "from") {
			r.blame(CauseKeyword, "NEXT VALUES")
		}
	case "user", "system_user":
		if a.mayBe(Postgres) && l.peek().kind != tokDot {
			r.blameText(CauseKeyword, t)
		}
	case "select", "by":
		tr.grouping &^= 1
		if l.is(p1, "group") {
			tr.grouping |= 1
		}
	case "tablesample", "sql_calc_found_rows", "current_user", "session_user", "current_role", "current_schema":
		r.blameText(CauseKeyword, t)
	}
}

// followsSelectNext recognises Vitess's SELECT NEXT, with a count of up to two tokens, as in :n.
func followsSelectNext(l *lexer, tr *trail) bool {
	for i := uint(0); i < 3 && tr.back(i).kind != tokComma; i++ {
		if l.is(tr.back(i), "next") && l.is(tr.back(i+1), "select") {
			return true
		}
	}
	return false
}
