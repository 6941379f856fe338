package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// maxDepth is more than any useful operand is nested.
const maxDepth = 8

// An operand is an argument, a setting or a constant, and the casts that it goes through.
type operand struct {
	arg      int // from 1
	setting  string
	constant string

	nullIf  []string // a setting with one of these values is NULL
	isArray bool
	classes []class // its own, and then that of each cast
}

func (o operand) class() class { return o.classes[len(o.classes)-1] }

// mayMistake reports whether what looks like an argument among operands that n has printed may be another table's column.
func (n *node) mayMistake(operands []operand) bool {
	return n.hidesLoopValues && slices.ContainsFunc(operands, func(o operand) bool { return o.arg > 0 })
}

// operands reads one value, or an array of them. It returns nil for what it does not know.
//
// Parentheses that no cast or operator explains are not skipped. They mark a column of another node, for which the
// server prints that node's expression, and of a UNION only the first branch's.
func (r *conditionReader) operands(e expr, isArray bool, depth int) []operand {
	if depth > maxDepth || len(e) == 0 {
		return nil
	}
	if x, typeName, ok := e.cast(); ok {
		return r.castOperands(x, r.classOf(typeName, isArray), isArray, depth)
	}
	if e.is(0, "array") && isArray {
		return r.elements(e[1:], depth)
	}
	if subquery := r.subqueryOf(e); subquery != nil {
		return r.subqueryOperands(subquery, e, isArray, depth)
	}
	if len(e) == 1 && e[0].Kind == sqltext.TokenParam {
		return r.argument(e[0].Text, isArray)
	}
	if isArray {
		return nil
	}
	if len(e) == 1 && e[0].Kind == sqltext.TokenNumber && strings.Trim(e[0].Text, "0123456789") == "" {
		return []operand{{constant: e[0].Text, classes: []class{classInteger}}}
	}
	return r.setting(e)
}

func (r *conditionReader) castOperands(x expr, to class, isArray bool, depth int) []operand {
	if to == "" {
		return nil
	}
	if isString(x) {
		return []operand{{constant: x[0].Text, isArray: isArray, classes: []class{to}}}
	}
	inner, ok := x.inside("(")
	if !ok || !r.operandCasts || !r.subqueryCasts && r.subqueryOf(inner) != nil {
		return nil
	}
	if setting := r.setting(inner); setting != nil && isArray { // which holds an array's literal
		setting[0].isArray = true
		setting[0].classes = []class{to}
		return setting
	}
	operands := r.operands(inner, isArray, depth+1)
	for i, o := range operands {
		if o.class() != classText && !o.class().keepsTextAs(to) {
			return nil
		}
		if (o.class() == to || o.class() == classInteger) && r.mayHideCast(o.class()) {
			return nil // the value may have been through another type on its way
		}
		operands[i].classes = append(o.classes, to)
	}
	return operands
}

func (r *conditionReader) elements(e expr, depth int) (operands []operand) {
	inner, ok := e.inside("[")
	if !ok {
		return nil
	}
	for _, element := range inner.split(",") {
		more := r.operands(element, false, depth+1)
		if more == nil {
			return nil
		}
		operands = append(operands, more...)
	}
	return operands
}

func (r *conditionReader) argument(param string, isArray bool) []operand {
	n, ok := r.argumentNumber(param)
	if !ok {
		return nil
	}
	own := r.classOf(tokensOf(r.facts.Explained.Params[n-1]), isArray)
	if own == "" {
		return nil
	}
	return []operand{{arg: n, isArray: isArray, classes: []class{own}}}
}

func (r *conditionReader) argumentNumber(param string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimPrefix(param, "$"))
	return n, err == nil && 1 <= n && n <= len(r.facts.Explained.Params)
}

// setting reads a call of current_setting for a setting of the setup, perhaps within NULLIF.
func (r *conditionReader) setting(e expr) []operand {
	o := operand{classes: []class{classText}}
	if args, ok := e.call("nullif"); ok && len(args) == 2 {
		null, ok := r.textConstant(args[1])
		if !ok {
			return nil
		}
		o.nullIf = []string{null}
		e = args[0]
	}
	args, ok := e.call("current_setting")
	if !ok {
		return nil
	}
	name, ok := r.textConstant(args[0])
	o.setting = strings.ToLower(name)
	// The server gives back a value as it was set only if the setting is not one of its own, which have no dot.
	if !ok || !strings.Contains(name, ".") || !slices.Contains(r.settings, o.setting) {
		return nil
	}
	return []operand{o}
}

func (r *conditionReader) textConstant(e expr) (string, bool) {
	x, typeName, ok := e.cast()
	if !ok || !isString(x) || r.classOf(typeName, false) != classText {
		return "", false
	}
	return x[0].Text, true
}

// subqueryOf returns the subquery whose result e may be. From PostgreSQL 17 on that is written "(InitPlan 1).col1". Before,
// it looks like an argument, and the subquery is called "InitPlan 1 (returns $0)".
func (r *conditionReader) subqueryOf(e expr) *node {
	if len(e) == 1 && e[0].Kind == sqltext.TokenParam {
		return r.tree.subqueries[e[0].Text]
	}
	if len(e) == 6 && e.is(0, "(") && e.is(1, "initplan") && e.is(3, ")") && e.is(4, ".") && e.is(5, "col1") {
		return r.tree.subqueries["InitPlan "+e[2].Text]
	}
	return nil
}

// subqueryOperands reads (SELECT x) as x. Policies are often written so, to have a setting read only once.
func (r *conditionReader) subqueryOperands(subquery *node, e expr, isArray bool, depth int) []operand {
	_, mayBeArgument := r.argumentNumber(e[0].Text)
	if mayBeArgument || subquery.kind != "Result" || len(subquery.children) > 0 || len(subquery.output) != 1 {
		return nil
	}
	operands := r.operands(subquery.output[0], isArray, depth+1)
	if slices.ContainsFunc(operands, func(o operand) bool { return o.class() == classBoolean }) {
		return nil // the subquery may be that of an EXISTS
	}
	if subquery.mayMistake(operands) {
		return nil
	}
	return operands
}
