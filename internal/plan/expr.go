package plan

import (
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

var analyzer = sync.OnceValue(func() *sqltext.Analyzer {
	a, _ := sqltext.NewAnalyzer(sqltext.Postgres, nil) // only a list of functions can be wrong
	return a
})

// An expr is an expression or a text, in tokens. In a plan each operator has its own parentheses.
type expr []sqltext.Token

// at returns the zero Token outside e.
func (e expr) at(i int) sqltext.Token {
	if i < 0 || i >= len(e) {
		return sqltext.Token{}
	}
	return e[i]
}

// is reports whether the token at i is the given keyword, in lower case, or symbol.
func (e expr) is(i int, text string) bool {
	t := e.at(i)
	return t.Text == text && (t.Kind == sqltext.TokenWord || t.Kind == sqltext.TokenSymbol)
}

// nesting returns 1 for an opening parenthesis or bracket, and -1 for a closing one.
func (e expr) nesting(i int) int {
	switch {
	case e.is(i, "("), e.is(i, "["):
		return 1
	case e.is(i, ")"), e.is(i, "]"):
		return -1
	}
	return 0
}

// inside returns what is between e's first and last tokens, if those are opener and the one that closes it.
func (e expr) inside(opener string) (expr, bool) {
	if !e.is(0, opener) {
		return nil, false
	}
	depth := 0
	for i := range e {
		depth += e.nesting(i)
		if depth == 0 {
			return e[1:i], i == len(e)-1
		}
	}
	return nil, false
}

// split cuts e at each separator that is outside all parentheses and brackets.
func (e expr) split(separator string) []expr {
	var parts []expr
	depth, start := 0, 0
	for i := range e {
		depth += e.nesting(i)
		if depth == 0 && e.is(i, separator) {
			parts = append(parts, e[start:i])
			start = i + 1
		}
	}
	return append(parts, e[start:])
}

// terms returns the operands of an AND or an OR, or else e alone.
func (e expr) terms(operator string) []expr {
	if inner, ok := e.inside("("); ok {
		if parts := inner.split(operator); len(parts) > 1 {
			return parts
		}
	}
	return []expr{e}
}

// call returns the arguments of name(…).
func (e expr) call(name string) ([]expr, bool) {
	if !e.is(0, name) {
		return nil, false
	}
	inner, ok := e[1:].inside("(")
	return inner.split(","), ok
}

// cast takes apart x::type, where x is one token or is in parentheses.
func (e expr) cast() (x, typeName expr, ok bool) {
	parts := e.split(":")
	if len(parts) != 3 || len(parts[1]) != 0 {
		return nil, nil, false
	}
	return parts[0], parts[2], true
}

// hasField reports whether e takes a field of a value, as in (x).name.
func (e expr) hasField() bool {
	for i := range e {
		ofSubquery := e.is(i-3, "subplan") || e.is(i-3, "initplan") // as in (InitPlan 1).col1
		if e.is(i, ".") && (e.is(i-1, ")") || e.is(i-1, "]")) && !ofSubquery {
			return true
		}
	}
	return false
}
