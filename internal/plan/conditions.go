package plan

import (
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A conditionReader finds the conditions in a scan's own filter. Those of a join, or above a limit or a window, are in
// other nodes. It knows a few exact shapes, and passes over all else.
type conditionReader struct {
	facts     *facts
	tree      *tree
	settings  []string
	looseText bool // texts may be compared under a collation that takes different ones for equal

	// These say that the plan's casts of operands and of subqueries do no more than they show.
	operandCasts, subqueryCasts bool

	// These say that a text, or an integer, may have taken a type that changes it before the cast that the plan shows.
	unifiedText, unifiedInteger bool

	types []namedClass
}

type namedClass struct {
	name  expr
	class class
}

func newConditionReader(f *facts, t *tree, ts *texts, settings []string) *conditionReader {
	r := &conditionReader{facts: f, tree: t, settings: settings, looseText: ts.mayCompareLoosely(f, t)}
	r.operandCasts = !ts.mayHideLoss(f)
	r.unifiedText = ts.mayUnifyLossily(f, lossyForText)
	r.unifiedInteger = ts.mayUnifyLossily(f, lossyForInteger)
	r.subqueryCasts = !ts.mayWrapSubquery()
	for name, class := range f.Types {
		r.types = append(r.types, namedClass{tokensOf(name), class})
	}
	return r
}

func (r *conditionReader) of(scan *node) []Condition {
	var conditions []Condition
	for _, term := range scan.filter.terms("and") {
		c, operands := r.alternatives(scan, term)
		if c != nil && !c.Generated && !c.OwnEquals && !scan.mayMistake(operands) {
			conditions = append(conditions, Condition{Column: c.Name, InOldRow: c.Key || scan.table.Identity == "f", operands: operands})
		}
	}
	slices.SortStableFunc(conditions, func(a, b Condition) int { return a.breadth() - b.breadth() })
	return conditions
}

// breadth is a guess at how many rows meet c. An argument tends to name one thing, and a setting a whole tenant.
func (c *Condition) breadth() int {
	o := c.operands[0]
	switch {
	case o.class() == classBoolean, o.class() == classEnum:
		return 3
	case o.arg > 0:
		return 0
	case o.setting != "":
		return 1
	}
	return 2
}

// alternatives reads a comparison, or several of one column that are joined by OR. The column is nil for anything else.
func (r *conditionReader) alternatives(scan *node, e expr) (c *column, operands []operand) {
	for _, term := range e.terms("or") {
		compared, more := r.comparison(scan, term)
		if compared == nil || c != nil && compared != c {
			return nil, nil
		}
		c = compared
		operands = append(operands, more...)
	}
	return c, operands
}

func (r *conditionReader) comparison(scan *node, e expr) (*column, []operand) {
	if c := scan.columnAt(e); c != nil {
		return r.truth(c, "t")
	}
	inner, ok := e.inside("(")
	if !ok {
		return nil, nil
	}
	if inner.is(0, "not") {
		return r.truth(scan.columnAt(inner[1:]), "f")
	}
	sides := inner.split("=")
	if len(sides) != 2 {
		return nil, nil
	}
	if c, operands := r.equality(scan, sides[0], sides[1]); c != nil {
		return c, operands
	}
	return r.equality(scan, sides[1], sides[0])
}

// truth stands for a boolean column by itself, which is how the server writes "column = true".
func (r *conditionReader) truth(c *column, value string) (*column, []operand) {
	if c == nil || r.facts.Types[c.Type] != classBoolean {
		return nil, nil
	}
	return c, []operand{{constant: value, classes: []class{classBoolean}}}
}

func (r *conditionReader) equality(scan *node, left, right expr) (*column, []operand) {
	c, comparedAs := r.column(scan, left)
	if c == nil || comparedAs == classText && r.looseText {
		return nil, nil
	}
	list, isList := right.call("any")
	if isList && len(list) == 1 {
		right = list[0]
	}
	operands := r.operands(right, isList, 0)
	if len(operands) == 0 || slices.ContainsFunc(operands, func(o operand) bool { return o.class() != comparedAs }) {
		return nil, nil
	}
	return c, operands
}

// column reads a column of the scan, perhaps under a cast that keeps its text.
func (r *conditionReader) column(scan *node, e expr) (_ *column, comparedAs class) {
	x, typeName, isCast := e.cast()
	if isCast {
		inner, ok := x.inside("(")
		if !ok {
			return nil, ""
		}
		e = inner
	}
	c := scan.columnAt(e)
	if c == nil {
		return nil, ""
	}
	own := r.facts.Types[c.Type]
	comparedAs = own
	if isCast {
		comparedAs = r.classOf(typeName, false)
	}
	if own == "" || !own.keepsTextAs(comparedAs) || isCast && r.mayHideCast(own) {
		return nil, ""
	}
	return c, comparedAs
}

// mayHideCast reports whether a cast of a value of this class may do more than it shows.
func (r *conditionReader) mayHideCast(of class) bool {
	if of == classInteger {
		return !r.operandCasts || r.unifiedInteger
	}
	return !r.operandCasts || r.unifiedText
}

// classOf returns the class of a type, or of its elements if it must be an array. A length, as in varchar(3), gives none.
func (r *conditionReader) classOf(typeName expr, isArray bool) class {
	if isArray {
		n := len(typeName)
		if !typeName.is(n-2, "[") || !typeName.is(n-1, "]") {
			return ""
		}
		typeName = typeName[:n-2]
	}
	for _, known := range r.types {
		if slices.Equal(known.name, typeName) {
			return known.class
		}
	}
	return ""
}

// tokensOf returns nothing for a text that cannot be lexed.
func tokensOf(text string) expr {
	tokens, _ := analyzer().Tokens(text)
	return tokens
}

func isString(e expr) bool { return len(e) == 1 && e[0].Kind == sqltext.TokenString }
