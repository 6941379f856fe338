package sqltext

import (
	"slices"
	"strings"
)

// A Reach says what decides a query's rows. It goes by names alone, and errs towards saying that they can vary.
type Reach struct {
	// Tables are the tables and views that it reads, as an Outline has them.
	Tables []string

	// Varies says that the rows can change with no write, because they go by the clock or by something unknown.
	Varies bool

	// Unordered says that their content can go by the order in which the server finds rows, as under a LIMIT with no
	// ORDER BY. Their number does not.
	Unordered bool

	// Sums says that it adds values up, and the last digits of a floating-point sum go by that order too.
	Sums bool
}

var (
	// The built-in functions that can read the clock without being a RefClock. With SQLite's, it depends on the arguments.
	postgresClocks = []string{"clock_timestamp", "statement_timestamp", "timeofday"}
	mysqlClocks    = []string{
		"curdate", "curtime", "now", "sysdate", "unix_timestamp", "utc_date", "utc_time", "utc_timestamp",
	}
	sqliteClocks = []string{"date", "datetime", "julianday", "strftime", "time", "timediff", "unixepoch"}

	// clockKeywords need no parentheses.
	clockKeywords = slices.Concat(clockWords, []string{"utc_date", "utc_time", "utc_timestamp"})

	// orderedAggregates give a value that goes by the order of their input.
	orderedAggregates = []string{
		"any_value", "array_agg", "group_concat", "json_agg", "json_arrayagg", "json_group_array", "json_group_object",
		"json_object_agg", "json_objectagg", "jsonb_agg", "jsonb_group_array", "jsonb_group_object", "jsonb_object_agg",
		"string_agg", "xmlagg",
	}
	sumPrefixes = []string{"sum", "avg", "total", "std", "var", "cor", "covar", "regr_"}
)

// Unsteady reports whether a built-in function can give another value with no write, and so matters to a Reach.
func (a *Analyzer) Unsteady(name string) bool {
	return a.variesByItself(name) || slices.Contains(orderedAggregates, name) || sums(name)
}

func (a *Analyzer) variesByItself(name string) bool {
	return slices.Contains(clockKeywords, name) ||
		a.mayBe(Postgres) && (slices.Contains(postgresClocks, name) || strings.HasPrefix(name, "pg_")) ||
		a.mayBe(MySQL) && slices.Contains(mysqlClocks, name) ||
		a.mayBe(SQLite) && slices.Contains(sqliteClocks, name)
}

func sums(name string) bool {
	return slices.ContainsFunc(sumPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

var systemSchemas = []string{"information_schema", "mysql", "performance_schema", "pg_catalog", "sys"}

// Reach returns that of t, which must be a query. uses returns what a view, a table's policies or a function use in
// turn, and reports false for a function that can do anything. It is called once for each name.
func (t *Text) Reach(uses func(Ref) (_ []Ref, known bool)) Reach {
	a := t.analyzer
	r := Reach{Unordered: lacksOrder(t.SQL, a.firstReading())}
	refs := a.withDialect().AppendRefs(nil, t.SQL)
	inText := len(refs)
	followed := make(map[Ref]bool)
	for i := 0; i < len(refs); i++ {
		ref := refs[i]
		switch ref.Kind {
		case RefRelation:
			r.Varies = r.Varies || slices.Contains(systemSchemas, ref.Schema) || a.mayBe(Postgres) && strings.HasPrefix(ref.Name, "pg_")
		case RefCall:
		case RefBuiltin:
			r.Varies = r.Varies || a.variesByItself(ref.Name)
			r.Unordered = r.Unordered || i >= inText && slices.Contains(orderedAggregates, ref.Name)
			r.Sums = r.Sums || sums(ref.Name)
			continue
		case RefRowField, RefAnyField, RefSession: // the key covers the session
			continue
		default:
			r.Varies = true
			continue
		}
		name := Ref{Kind: ref.Kind, Name: ref.Name}
		if followed[name] {
			continue
		}
		followed[name] = true
		if ref.Kind == RefRelation {
			r.Tables = append(r.Tables, strings.Clone(ref.Name))
		}
		more, known := uses(ref)
		refs = append(refs, more...)
		r.Varies = r.Varies || !known && ref.Kind == RefCall
	}
	return r
}

// An orderScope is one pair of parentheses, or the text outside all of them.
type orderScope struct {
	needsOrder, hasOrder bool
	byID                 bool // it has id = $n, so a LIMIT leaves out no row
}

// lacksOrder reports whether a query picks or lists rows without saying in which order.
func lacksOrder(text string, d Dialect) bool {
	l := lexer{text: text, dialect: d}
	scopes := []orderScope{{}}
	lacks := func(s orderScope) bool { return s.needsOrder && !s.hasOrder }
	var prev, beforePrev token
	var buf [16]byte
	for t := l.nextCode(); t.kind != tokEnd; t = l.nextCode() {
		s := &scopes[len(scopes)-1]
		switch {
		case t.kind == tokOpen:
			lists := l.is(prev, "array") || l.is(prev, "over") || oneOf(l.textOf(prev), orderedAggregates)
			scopes = append(scopes, orderScope{needsOrder: lists})
		case t.kind == tokClose && len(scopes) > 1:
			if lacks(*s) {
				return true
			}
			scopes = scopes[:len(scopes)-1]
		case t.kind == tokParam:
			s.byID = s.byID || l.isSymbol(prev, '=') && isName(beforePrev) && equalFold(l.textOf(unquote(beforePrev)), "id")
		case t.kind == tokWord:
			switch string(l.short(&buf, t)) {
			case "limit", "offset", "fetch":
				s.needsOrder = s.needsOrder || !s.byID
			case "on":
				s.needsOrder = s.needsOrder || l.is(prev, "distinct")
			case "order":
				s.hasOrder = true
			}
		}
		beforePrev, prev = prev, t
	}
	return lacks(scopes[0])
}
