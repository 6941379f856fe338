package match

import (
	"slices"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

// Conditions beyond these limits are left out, so that more rows count.
const (
	maxConditions   = 4
	maxNamesPerScan = 1024
)

// A scan is a plan's, with what has been learnt about it.
type scan struct {
	*plan.Scan
	conditions []*plan.Condition // first those that an old row has

	// uses has a bit in its index for each condition whose values a call knows.
	uses [1 << maxConditions]atomic.Pointer[tableUse]

	wasted atomic.Int64 // results that it evicted before they had answered a call
}

func newScan(of *plan.Scan) *scan {
	s := &scan{Scan: of}
	for _, inOldRow := range []bool{true, false} {
		for i := range of.Conditions {
			if c := &of.Conditions[i]; c.InOldRow == inOldRow && len(s.conditions) < maxConditions {
				s.conditions = append(s.conditions, c)
			}
		}
	}
	return s
}

// appendLinks appends the rows of the table that one call depends on, given what knownValues has returned for it.
func (s *scan) appendLinks(links []link, ix *index, known int, values [][]string) []link {
	u := s.use(ix, known)
	links = append(links, link{scan: s, record: &u.anyRow})
	names := []name{u.anyRow.name}
	for i, texts := range values {
		names = extendEach(names, texts)
		if !u.hasNameAfter(i + 1) {
			continue
		}
		for _, n := range names {
			links = append(links, link{scan: s, name: n, counted: true})
		}
	}
	return links
}

// knownValues returns a bit for each condition whose values the call knows, and those values.
func (s *scan) knownValues(call plan.Call) (known int, values [][]string) {
	combinations := 1
	for i, c := range s.conditions {
		texts, ok := c.Values(call)
		if ok && combinations*len(texts) <= maxNamesPerScan {
			combinations *= len(texts)
			known |= 1 << i
			values = append(values, texts)
		}
	}
	return known, values
}

func extendEach(names []name, texts []string) []name {
	extended := make([]name, 0, len(names)*len(texts))
	for _, text := range texts {
		v := changes.ValueOf([]byte(text))
		for _, n := range names {
			extended = append(extended, extend(n, v))
		}
	}
	return extended
}

func (s *scan) use(ix *index, known int) *tableUse {
	if u := s.uses[known].Load(); u != nil {
		return u
	}
	u := &tableUse{columns: slices.Sorted(slices.Values(s.Columns)), allColumns: s.AllColumns}
	for i, c := range s.conditions {
		if known&(1<<i) == 0 {
			continue
		}
		u.conditions = append(u.conditions, c.Column)
		if c.InOldRow {
			u.inOldRow++
		}
	}
	u = ix.use(s.Table, u)
	s.uses[known].Store(u)
	return u
}
