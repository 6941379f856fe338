package plan

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// maxScans bounds the work that each cached result of a statement causes.
const maxScans = 1000

// namesLoopValues is the first version that is known to name a nested loop's values also within a subquery.
const namesLoopValues = 160000

// A tree is a plan as EXPLAIN prints it.
type tree struct {
	nodes []*node // parents come before their children
	scans []*node // those that read a table

	// subqueries has those that are run once, by their names and by the parameters that they return.
	subqueries map[string]*node
}

type node struct {
	kind     string
	parent   *node
	children []*node

	// subquery is the name of the subquery that the node is the top of, such as "InitPlan 1 (returns $0)".
	subquery string

	// inLoop says that a nested loop runs the node for each row of its other side. In a subquery there, older servers
	// print a column of that row as $1, just like an argument. hidesLoopValues says that this may be so.
	inLoop, hidesLoopValues bool

	output []expr
	filter expr
	others []expr

	table *relation
	alias string
}

// knownKinds are the nodes that read no table, and whose rows follow from their children's and their expressions.
var knownKinds = strings.Split("Aggregate,Append,CTE Scan,Function Scan,Gather,Gather Merge,Group,Hash,Hash Join,"+
	"Incremental Sort,Limit,Materialize,Memoize,Merge Append,Merge Join,Nested Loop,ProjectSet,Recursive Union,Result,SetOp,"+
	"Sort,Subquery Scan,Table Function Scan,Unique,Values Scan,WindowAgg,WorkTable Scan", ",")

// labels are the properties of a node that hold no expression.
var labels = strings.Split("Alias,CTE Name,Cache Mode,Command,Function Name,Join Type,Node Type,Parent Relationship,"+
	"Partial Mode,Plans,Relation Name,Schema,Strategy,Subplan Name,Table Function Name", ",")

type treeReader struct {
	tree
	version int
	tables  map[[2]string]*relation // by schema and name
}

func readTree(f *facts) (*tree, error) {
	var plans []struct{ Plan map[string]any }
	if err := json.Unmarshal([]byte(f.Explained.Plan), &plans); err != nil || len(plans) != 1 {
		return nil, errNotUnderstood
	}
	r := treeReader{version: f.Version, tables: make(map[[2]string]*relation)}
	r.subqueries = make(map[string]*node)
	for _, table := range f.Relations {
		r.tables[[2]string{table.Schema, table.Name}] = table
	}
	if err := r.add(plans[0].Plan, nil); err != nil {
		return nil, err
	}
	if len(r.scans) > maxScans {
		return nil, refuse("it reads more than %d tables or partitions", maxScans)
	}
	return &r.tree, nil
}

func (r *treeReader) add(properties map[string]any, parent *node) error {
	n := &node{parent: parent}
	n.kind, _ = properties["Node Type"].(string)
	n.subquery, _ = properties["Subplan Name"].(string)
	n.alias, _ = properties["Alias"].(string)
	r.nodes = append(r.nodes, n)
	r.noteSubquery(n)
	if parent != nil {
		parent.children = append(parent.children, n)
		n.inLoop = parent.inLoop || parent.kind == "Nested Loop" && properties["Parent Relationship"] == "Inner"
		n.hidesLoopValues = parent.hidesLoopValues || parent.inLoop && n.subquery != "" && r.version < namesLoopValues
	}
	if err := r.findTable(n, properties); err != nil {
		return err
	}
	if !n.readExpressions(properties) {
		return errNotUnderstood
	}
	children, isList := properties["Plans"].([]any)
	if !isList && properties["Plans"] != nil {
		return errNotUnderstood
	}
	for _, child := range children {
		child, _ := child.(map[string]any)
		if err := r.add(child, n); err != nil {
			return err
		}
	}
	return nil
}

func (r *treeReader) noteSubquery(n *node) {
	if !strings.HasPrefix(n.subquery, "InitPlan") {
		return
	}
	r.subqueries[n.subquery] = n
	for _, t := range tokensOf(n.subquery) {
		if t.Kind == sqltext.TokenParam {
			r.subqueries[t.Text] = n
		}
	}
}

func (r *treeReader) findTable(n *node, properties map[string]any) error {
	schema, _ := properties["Schema"].(string)
	name, _ := properties["Relation Name"].(string)
	n.table = r.tables[[2]string{schema, name}]
	switch {
	case properties["Relation Name"] == nil && slices.Contains(knownKinds, n.kind):
		return nil
	case schema == "pg_catalog", schema == "information_schema":
		return refuse("it reads the catalog %s.%s, whose changes are not streamed", schema, name)
	case n.kind == "Foreign Scan":
		return refuse("it reads a foreign table, whose changes are not streamed")
	case n.kind == "Sample Scan":
		return refuse("it reads a sample of %s", name)
	case n.kind != "Seq Scan", n.table == nil, n.alias == "":
		return errNotUnderstood
	}
	r.scans = append(r.scans, n)
	return nil
}

func (n *node) readExpressions(properties map[string]any) bool {
	for name, value := range properties {
		if slices.Contains(labels, name) {
			continue
		}
		exprs, ok := appendExprs(nil, value)
		switch {
		case !ok:
			return false
		case name == "Output":
			n.output = exprs
		case name == "Filter" && len(exprs) == 1:
			n.filter = exprs[0]
		default:
			n.others = append(n.others, exprs...)
		}
	}
	return true
}

// appendExprs takes every string in a property for an expression, however deep. Those of grouping sets are in objects.
func appendExprs(dst []expr, value any) (_ []expr, ok bool) {
	var parts []any
	switch value := value.(type) {
	case string:
		tokens, ok := analyzer().Tokens(value)
		return append(dst, tokens), ok
	case []any:
		parts = value
	case map[string]any:
		for _, part := range value {
			parts = append(parts, part)
		}
	}
	for _, part := range parts {
		dst, ok = appendExprs(dst, part)
		if !ok {
			return nil, false
		}
	}
	return dst, true
}

func (n *node) exprs() []expr { return slices.Concat(n.output, n.others, []expr{n.filter}) }

// runsSubquery reports whether one of n's expressions has a subquery that is run for its rows.
func (n *node) runsSubquery() bool {
	return slices.ContainsFunc(n.exprs(), func(e expr) bool {
		return slices.Contains(e, sqltext.Token{Kind: sqltext.TokenWord, Text: "subplan"})
	})
}

// mayReadField reports whether n may take a field out of a composite value.
func (n *node) mayReadField() bool {
	return n.kind == "Function Scan" || slices.ContainsFunc(n.exprs(), expr.hasField)
}
