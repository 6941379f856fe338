package plan

import "slices"

// columnUses says which columns a plan's expressions use.
//
// The plan is exact where a text is not: it has opened each *, NATURAL and view. But it has two faults. Under a join or an
// aggregate, a scan's Output may list every column, to save the server a copy. And some expressions are not printed: what
// is compared with a subquery's rows, a LIMIT, a window's frame, a list of VALUES, and on some versions what a nested loop
// passes to a subquery.
type columnUses struct {
	byAlias map[string]map[string]bool // "*" stands for the whole row
	bare    map[string]bool            // a plan with one table leaves out its alias

	unprinted map[*node]bool // the node, or one under it, may have an expression that is not printed
}

var (
	kindsWithUnprinted = []string{"Limit", "Values Scan", "WindowAgg"}
	kindsThatPick      = []string{"Aggregate", "Group", "Hash Join", "Merge Join", "Nested Loop", "ProjectSet"}
	systemColumns      = []string{"cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"}
)

func usedColumns(t *tree) *columnUses {
	u := &columnUses{byAlias: make(map[string]map[string]bool), bare: make(map[string]bool), unprinted: make(map[*node]bool)}
	runsSubquery := make(map[*node]bool)
	for _, n := range slices.Backward(t.nodes) {
		runsSubquery[n] = n.runsSubquery()
		if u.unprinted[n] || runsSubquery[n] || n.hidesLoopValues || slices.Contains(kindsWithUnprinted, n.kind) {
			u.unprinted[n] = true
			u.unprinted[n.parent] = true
		}
	}

	// A column is watched if it can reach an expression that is not printed: in a subquery, or on a nested loop's other side.
	watched := make(map[*node]bool)
	for _, n := range t.nodes {
		inherits := n.subquery == "" && watched[n.parent]
		watched[n] = inherits || runsSubquery[n] || n.kind == "Nested Loop" && u.unprinted[n]
		isPicked := n.table != nil && n.subquery == "" && n.parent != nil && slices.Contains(kindsThatPick, n.parent.kind)
		for _, e := range n.output {
			if !isPicked || watched[n] || !isColumnOf(e, n) {
				u.add(e)
			}
		}
		u.add(n.filter)
		for _, e := range n.others {
			u.add(e)
		}
	}
	return u
}

// isColumnOf reports whether e is nothing but a column that the scan's table has.
func isColumnOf(e expr, scan *node) bool {
	if len(e) == 1 {
		return e[0].IsName() && scan.table.column(e[0].Text) != nil
	}
	return scan.columnAt(e) != nil
}

// columnAt returns nil unless e is alias.column.
func (n *node) columnAt(e expr) *column {
	if len(e) != 3 || !e[0].IsName() || e[0].Text != n.alias || !e.is(1, ".") || !e[2].IsName() {
		return nil
	}
	return n.table.column(e[2].Text)
}

func (u *columnUses) add(e expr) {
	for i, t := range e {
		switch {
		case !t.IsName(), e.is(i-1, "."), e.is(i-1, ":") && e.is(i-2, ":"), e.is(i+1, "("):
		case !e.is(i+1, "."):
			u.bare[t.Text] = true
		case !e.is(i+3, "("):
			if u.byAlias[t.Text] == nil {
				u.byAlias[t.Text] = make(map[string]bool)
			}
			u.byAlias[t.Text][e.at(i+2).Text] = true
		}
	}
}

// of returns the columns that count for a scan, in the table's order.
func (u *columnUses) of(scan *node) (columns []string, all bool) {
	own := u.byAlias[scan.alias]
	if scan.runsSubquery() || own["*"] || slices.ContainsFunc(systemColumns, func(name string) bool { return u.bare[name] }) {
		return nil, true
	}
	for name := range own {
		if scan.table.column(name) == nil {
			return nil, true
		}
	}
	for _, c := range scan.table.Columns {
		if !own[c.Name] && !u.bare[c.Name] {
			continue
		}
		if c.Generated { // it is not streamed
			return nil, true
		}
		columns = append(columns, c.Name)
	}
	if len(columns) == len(scan.table.Columns) {
		return nil, true
	}
	return columns, false
}
