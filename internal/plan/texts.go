package plan

import (
	"regexp"
	"slices"
	"strings"
)

// texts are the statement and the views, policies and functions behind it. They show what a plan does not: a call whose
// result has become a constant, an expression that is not printed, and a column that has been given another name.
type texts struct {
	names        map[string]bool // with those of the types that the functions take and return
	symbols      strings.Builder // the operators, with a space between two that are apart
	types        map[string]bool // the names that may be those of a cast's or a function's types
	beforeParens map[string]bool // the names that a parenthesis follows, as stem returns them

	// hasParsedBody says that a function which reads tables is kept as a tree, with the names that columns had then.
	hasParsedBody bool

	hasLossyFunction bool // one that may be inlined has one of lossyTypes
	hasOwnCast       bool // a cast may call a user's function
}

func (ts *texts) add(e expr) {
	for i, t := range e {
		if !t.IsName() {
			continue
		}
		ts.names[t.Text] = true
		if e.is(i+1, "(") {
			ts.beforeParens[stem(t.Text)] = true
		}
		before := i - 1
		if e.is(before, ".") {
			before -= 2
		}
		if e.is(before, ":") || e.is(before, "as") || e.is(i+1, "(") {
			ts.types[t.Text] = true
		}
	}
	ts.addSymbols(e)
}

func (ts *texts) addSymbols(e expr) {
	for i, t := range e {
		if e.is(i, t.Text) && !t.IsName() {
			ts.symbols.WriteString(t.Text)
		} else {
			ts.symbols.WriteByte(' ')
		}
	}
}

// mayCall reports whether an operator or a cast may be used. Many kinds of syntax use = without showing it.
func (ts *texts) mayCall(i implied) bool {
	if i.Operator != "" {
		return i.Operator == "=" || strings.Contains(ts.symbols.String(), i.Operator)
	}
	return len(i.Types) == 0 || ts.namesAny(i.Types)
}

func (ts *texts) namesAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return ts.names[name] })
}

// mayCompareLoosely reports whether any text may be compared under a collation that takes different ones for equal. The plan
// does not say which collation an operator uses, and a join can carry one from column to column.
func (ts *texts) mayCompareLoosely(f *facts, t *tree) bool {
	if len(f.LooseNames) > 0 && slices.ContainsFunc(t.nodes, (*node).mayReadField) {
		return true // the collations of a composite type's fields are not known
	}
	return f.LooseColumn || ts.namesAny(f.LooseNames)
}

// These types can take a text or an integer without being told to, and give back another. They are here under each name
// that a statement or the catalog has for them.
var (
	lossyForText    = []string{"bpchar", "char", "character", "name"}
	lossyForInteger = []string{"double", "double precision", "float", "float4", "float8", "real"}
	lossyTypes      = slices.Concat(lossyForText, lossyForInteger)
)

// mayHideLoss reports whether a cast in the plan may hide one that changes a value. The server prints (x)::text also
// where x is first cut to the length of a domain, or made the argument of a function that is then inlined, and
// where the cast is a user's own.
func (ts *texts) mayHideLoss(f *facts) bool {
	mayCut := slices.ContainsFunc(f.CuttingDomains, func(name string) bool { return ts.types[name] })
	return mayCut || ts.hasLossyFunction || ts.hasOwnCast
}

// mayWrapSubquery reports whether a subquery may stand for something else than its value. The plan prints ARRAY(SELECT x)
// and EXISTS (SELECT x) just like (SELECT x).
func (ts *texts) mayWrapSubquery() bool { return ts.beforeParens["array"] || ts.beforeParens["exists"] }

// mayUnifyLossily is mayHideLoss for a value that has to take the type of another. That happens in a join by name, and in
// a CASE of which the server has left only one branch.
func (ts *texts) mayUnifyLossily(f *facts, lossy []string) bool {
	if !ts.names["natural"] && !ts.names["using"] && !ts.names["case"] {
		return false
	}
	for _, r := range f.Relations {
		if slices.ContainsFunc(r.Columns, func(c *column) bool { return slices.Contains(lossy, c.Type) }) {
			return true
		}
	}
	return slices.ContainsFunc(lossy, func(name string) bool { return name != "name" && ts.types[name] })
}

// addSignature takes in the types of a function that may be inlined.
func (ts *texts) addSignature(types []string) {
	for _, name := range types {
		ts.types[name] = true
		ts.hasLossyFunction = ts.hasLossyFunction || slices.Contains(lossyTypes, name)
	}
}

// mayRename reports whether the plan may call the scan's columns by other names than theirs, as after FROM t f(a, b).
func (ts *texts) mayRename(scan *node) bool {
	return ts.beforeParens[stem(scan.alias)] || scan.table.Stale || scan.table.Child && ts.hasParsedBody
}

var numberSuffixes = regexp.MustCompile(`(_[0-9]+)+$`)

// stem returns what is left of an alias whatever the server does to make it unique: it adds a number, and may cut a long
// alias to make room for that.
func stem(alias string) string {
	const kept = 48
	alias = numberSuffixes.ReplaceAllString(alias, "")
	return alias[:min(len(alias), kept)]
}
