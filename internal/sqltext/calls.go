package sqltext

import (
	"fmt"
	"slices"
	"strings"
)

func isName(t token) bool {
	return t.kind == tokWord || t.kind == tokName || t.kind == tokQuoted
}

// unquote narrows a quoted name to what is between its quotes.
func unquote(t token) token {
	if t.kind == tokQuoted {
		t.start++
		t.end--
	}
	return t
}

// call judges the last token, a name whose opening parenthesis has just been read.
func (a *Analyzer) call(r *reading) {
	l := &r.lex
	name, schema := r.trail.back(0), r.trail.back(2)
	qualified := r.trail.back(1).kind == tokDot
	if name.kind == tokQuoted || qualified && schema.kind == tokQuoted {
		l.forked = true // only PostgreSQL keeps the case of a quoted name
	}
	use := a.builtins.lookup(l.textOf(unquote(name)))
	switch {
	case use&denied != 0:
		setting := ""
		if r.allowsSettings && spells(l, name, "current_setting") && (!qualified || a.isCatalog(l, schema)) {
			setting = literalArgument(l)
		}
		if setting != "" {
			r.Settings = append(r.Settings, setting)
		} else if !a.cannotBeCall(r) && !namesCTE(l) {
			r.blameText(CauseDeniedFunc, unquote(name))
		}
	case r.Class != Read:
		// An unknown function could make it no worse.
	case use&keyword != 0 && name.kind == tokWord:
	case use&harmless != 0 && name.kind != tokQuoted && (!qualified || a.isCatalog(l, schema)):
	case a.cannotBeCall(r), name.kind == tokWord && a.isSyntax(r, use):
	case a.readOnly.covers(l, name, qualified, schema):
	case namesCTE(l):
	case qualified && isName(schema) && schema.kind != tokQuoted && name.kind != tokQuoted && schema.end+1 == name.start:
		// The word is then what the user would add to the read-only functions.
		r.blameText(CauseUnknownFunc, token{tokName, schema.start, name.end})
	default:
		r.blameText(CauseUnknownFunc, unquote(name))
	}
}

// literalArgument returns the first argument of the call that is being read, if that is the plain name of a setting.
func literalArgument(l *lexer) string {
	p := parser{lexer: *l}
	p.advance()
	literal := p.tok
	if !p.takeKind(tokString) {
		return ""
	}
	if p.takeSymbol(':') && (!p.takeSymbol(':') || !p.take("text")) {
		return ""
	}
	if p.tok.kind != tokComma && p.tok.kind != tokClose {
		return ""
	}
	return p.content(literal)
}

func (a *Analyzer) isCatalog(l *lexer, schema token) bool {
	return a.mayBe(Postgres) && spells(l, schema, "pg_catalog")
}

// bareCall blames a name, about to join the trail, that can call a denied function without parentheses.
func (a *Analyzer) bareCall(r *reading, t token) {
	l := &r.lex
	name := l.textOf(unquote(t))
	if r.allowsSettings && l.peek().kind == tokOpen {
		return // call judges it
	}
	if r.trail.back(0).kind == tokDot && a.builtins.isAttribute(name) || a.isPragmaTable(name) {
		l.forked = l.forked || t.kind == tokQuoted // the word may be a string, which must not be shown
		r.blameText(CauseDeniedFunc, unquote(t))
	}
}

// isPragmaTable reports whether name is one of SQLite's pragmas as a table, which needs no parentheses.
func (a *Analyzer) isPragmaTable(name string) bool {
	return hasPrefixFold(name, "pragma_") && a.builtins.lookup(name)&denied != 0
}

// escapedName blames PostgreSQL's U&"…", about to join the trail, where it may spell any function at all.
func (r *reading) escapedName(t token) {
	l, tr := &r.lex, &r.trail
	if !hasUnicodeEscapes(l, t) {
		return
	}
	if next := l.peek(); tr.back(2).kind == tokDot || next.kind == tokOpen || l.is(next, "uescape") {
		r.blame(CauseSyntax, "")
	}
}

// hasUnicodeEscapes reports whether the quoted name t follows U&.
func hasUnicodeEscapes(l *lexer, t token) bool {
	return t.start >= 2 && equalFold(l.text[t.start-2:t.start], "u&")
}

// spells reports whether t is the given name. In PostgreSQL a quoted name keeps its case, so there it must be
// written as the name is, or as the name would be folded.
func spells(l *lexer, t token, name string) bool {
	if !isName(t) {
		return false
	}
	s := l.textOf(unquote(t))
	if s == name || len(s) != len(name) {
		return s == name
	}
	exact := t.kind == tokQuoted && l.dialect == Postgres
	for i := 0; i < len(s); i++ {
		if want := lower(name[i]); s[i] != want && (exact || lower(s[i]) != want) {
			return false
		}
	}
	return true
}

// maxFuncName is SQLite's limit, the longest of the three.
const maxFuncName = 255

// userFuncs holds the application's read-only functions by their names in lower case.
type userFuncs map[string][]userFunc

type userFunc struct{ schema, name string }

func parseUserFuncs(entries []string) (userFuncs, error) {
	funcs := make(userFuncs, len(entries))
	for _, entry := range entries {
		schema, name, qualified := strings.Cut(entry, ".")
		if !qualified {
			schema = ""
			name = entry
		}
		if !isPlainName(name) || qualified && !isPlainName(schema) {
			return nil, fmt.Errorf("%q is not a function name: want name or schema.name, without quotes or parentheses", entry)
		}
		key := string(appendLower(nil, name))
		funcs[key] = append(funcs[key], userFunc{schema, name})
	}
	return funcs, nil
}

func isPlainName(s string) bool {
	return s != "" && len(s) <= maxFuncName && byteClass[s[0]] == letterByte && skip(s, 0, wordByte) == len(s)
}

func (u userFuncs) covers(l *lexer, name token, qualified bool, schema token) bool {
	s := l.textOf(unquote(name))
	if len(u) == 0 || len(s) > maxFuncName {
		return false
	}
	var buf [maxFuncName]byte
	for _, f := range u[string(appendLower(buf[:0], s))] {
		if qualified == (f.schema != "") && spells(l, name, f.name) && (!qualified || spells(l, schema, f.schema)) {
			return true
		}
	}
	return false
}

// Lists reports whether the read-only functions have the entry for a name and a schema as a Ref has them.
func (a *Analyzer) Lists(schema, name string) bool {
	same := func(entry, name string) bool { return entry == name || lowerASCII(entry) == name }
	return slices.ContainsFunc(a.readOnly[lowerASCII(name)], func(f userFunc) bool {
		return same(f.name, name) && same(f.schema, schema)
	})
}
