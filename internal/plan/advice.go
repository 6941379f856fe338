package plan

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

// wideRow is the size in bytes beyond which the whole old row would add too much to the WAL of each update.
const wideRow = 1000

// refusesGenerated is the first version on which updates fail if the replica identity has a generated column.
const refusesGenerated = 180000

// identityAdvice returns SQL after which the stream tells more of a table's old rows, if that would help the scan.
func identityAdvice(s Scan, r *relation, version int) string {
	// Without the old value of a condition's column, every update and delete counts.
	lacksOldValue := len(s.Conditions) > 0 && !slices.ContainsFunc(s.Conditions, func(c Condition) bool { return c.InOldRow })
	switch {
	case r.Identity == "f", r.ColumnList, !lacksOldValue && s.AllColumns:
		return ""
	case r.RowBytes <= wideRow && r.mayBeFull(version):
		return fullIdentity(r)
	case !lacksOldValue || !r.hasSafeIdentity(version):
		return ""
	}
	// Of equally good columns it takes the table's first, which is often the owner. Statements then tend to advise the
	// same index, and one's advice does not replace another's.
	position := func(c Condition) int { return slices.Index(r.Columns, r.column(c.Column)) }
	best := func(a, b Condition) int { return cmp.Or(a.breadth()-b.breadth(), position(a)-position(b)) }
	for _, c := range slices.SortedFunc(slices.Values(s.Conditions), best) {
		if added := r.column(c.Column); added.NotNull {
			return indexIdentity(r, added)
		}
	}
	return ""
}

// mayBeFull reports whether the table's updates would go on working under REPLICA IDENTITY FULL.
func (r *relation) mayBeFull(version int) bool {
	hasGenerated := slices.ContainsFunc(r.Columns, func(c *column) bool { return c.Generated })
	return !r.ColumnList && (version < refusesGenerated || !hasGenerated)
}

func (r *relation) hasIdentity() bool {
	return r.Identity == "f" || slices.ContainsFunc(r.Columns, func(c *column) bool { return c.Key })
}

// hasSafeIdentity reports whether the table's updates work when it is published.
func (r *relation) hasSafeIdentity(version int) bool {
	if r.Identity == "f" {
		return r.mayBeFull(version)
	}
	keyIsGenerated := slices.ContainsFunc(r.Columns, func(c *column) bool { return c.Key && c.Generated })
	return r.hasIdentity() && (version < refusesGenerated || !keyIsGenerated)
}

func fullIdentity(r *relation) string {
	return fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY FULL;\n"+
		"-- Its updates then fail if a publication lists its columns, or from PostgreSQL 18 on if it gets a generated column.", r.Quoted)
}

// indexIdentity keeps the columns that the identity has, so it undoes no earlier advice.
func indexIdentity(r *relation, added *column) string {
	var columns []string
	for _, c := range r.Columns {
		if c.Key {
			columns = append(columns, c.Quoted)
		}
	}
	list := strings.Join(append(columns, added.Quoted), ", ")
	index := fmt.Sprintf("replica_identity_%08x", crc32.ChecksumIEEE([]byte(r.Quoted+list)))
	return fmt.Sprintf("CREATE UNIQUE INDEX CONCURRENTLY %[1]s ON %[2]s (%[3]s);\n"+
		"ALTER TABLE %[2]s REPLICA IDENTITY USING INDEX %[1]s;\n"+
		"-- The index must then stay, or the table's updates fail. So must its columns, and no publication may leave one out.", index, r.Quoted, list)
}
