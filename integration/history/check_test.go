package history

import (
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"
)

// A timeline has one row's version by time. It only rises.
type timeline []point

type point struct {
	at      time.Time
	version int
}

// A checker knows when each write began and ended.
type checker struct {
	began map[int]timeline  // the lowest version of the writes that began at a time or later
	ended map[seen]timeline // the highest version of the writes that had ended by a time
}

// seen names the writes to a row that a promise is about: one handle's, or one of the constants.
type seen struct {
	id int
	by string
}

const allWrites, streamedWrites = "all", "streamed"

func newChecker(ops []op) checker {
	c := checker{began: map[int]timeline{}, ended: map[seen]timeline{}}
	for _, o := range ops {
		if !o.Write || o.Err != "" {
			continue
		}
		kinds := []string{allWrites, streamedWrites, o.Handle}
		if o.Migration {
			kinds = kinds[:1]
		}
		for id, version := range o.Versions {
			c.began[id] = append(c.began[id], point{o.Start, version})
			for _, by := range kinds {
				c.ended[seen{id, by}] = append(c.ended[seen{id, by}], point{o.End, version})
			}
		}
	}
	byTime := func(a, b point) int { return a.at.Compare(b.at) }
	for _, line := range c.began {
		slices.SortFunc(line, byTime)
		for i := len(line) - 2; i >= 0; i-- {
			line[i].version = min(line[i].version, line[i+1].version)
		}
	}
	for _, line := range c.ended {
		slices.SortFunc(line, byTime)
		for i := 1; i < len(line); i++ {
			line[i].version = max(line[i].version, line[i-1].version)
		}
	}
	return c
}

func (line timeline) firstFrom(t time.Time) int {
	return sort.Search(len(line), func(i int) bool { return !line[i].at.Before(t) })
}

func (c checker) writtenBefore(t time.Time, id int, by string) int {
	line := c.ended[seen{id, by}]
	if i := line.firstFrom(t); i > 0 {
		return line[i-1].version
	}
	return 0
}

// newest returns the highest version that a row can have had at t.
func (c checker) newest(t time.Time, id int) int {
	line := c.began[id]
	if i := line.firstFrom(t); i < len(line) {
		return line[i].version - 1
	}
	return math.MaxInt
}

// promises returns the oldest version of a row that each promise allows a read to see.
func (c checker) promises(read op, id int) map[string]int {
	oldest := map[string]int{"a row that is no version's": 0}
	if read.Level == "strict" {
		oldest["a stale strict read"] = c.writtenBefore(read.Start, id, streamedWrites)
	}
	if read.Level != "relaxed" {
		oldest["a missed own write"] = c.writtenBefore(read.Start, id, read.Handle)
	}
	// Any other read may have joined a query that is slow.
	if read.Hit {
		oldest["a result older than MaxLag"] = c.writtenBefore(read.Start.Add(-maxLag), id, allWrites)
	}
	return oldest
}

// fits reports whether what a read has of a row, or its absence, is right for a version from oldest on.
func (c checker) fits(read op, id, oldest int) bool {
	newest := c.newest(read.End, id)
	if version, ok := read.Versions[id]; ok {
		return oldest <= version && version <= newest && read.selects(id, version)
	}
	for version := oldest; version <= min(newest, oldest+2*lists); version++ {
		if !read.selects(id, version) {
			return true
		}
	}
	return false
}

// violations describes the reads that break a promise.
func violations(ops []op) (found []string) {
	c := newChecker(ops)
	for _, read := range ops {
		if read.Write || read.Err != "" {
			continue
		}
		for id := range tenants * rowsEach {
			if tenantOf(id) != read.Tenant {
				if _, ok := read.Versions[id]; ok {
					found = append(found, fmt.Sprintf("another tenant's row: %+v", read))
				}
				continue
			}
			for broken, oldest := range c.promises(read, id) {
				if !c.fits(read, id, oldest) {
					found = append(found, fmt.Sprintf("%s: row %d was at version %d for %+v", broken, id, oldest, read))
				}
			}
		}
	}
	return found
}

func TestCheckerFindsEachViolation(t *testing.T) {
	start := time.Now()
	write := op{Write: true, Handle: "a", Start: start, End: start.Add(1), Versions: map[int]int{0: 2}}
	soon, late := start.Add(2), start.Add(2*maxLag)
	old := map[int]int{0: 0}
	for _, c := range []struct {
		read op
		want string
	}{
		{op{Level: "relaxed", Handle: "a", Start: soon, Column: "id", Versions: old, Hit: true}, ""},
		{op{Level: "own-writes", Handle: "b", Start: soon, Column: "id", Versions: old}, ""},
		{op{Level: "own-writes", Handle: "a", Start: soon, Column: "id", Versions: old}, "own write"},
		{op{Level: "strict", Start: soon, Column: "id", Versions: old}, "strict"},
		{op{Level: "strict", Start: soon, Column: "id"}, "strict"},
		{op{Level: "relaxed", Start: late, Column: "id", Versions: old, Hit: true}, "MaxLag"},
		{op{Level: "relaxed", Start: soon, Column: "id", Versions: map[int]int{0: 2, rowsEach: 0}}, "tenant"},
	} {
		c.read.End = c.read.Start.Add(1)
		got := strings.Join(violations([]op{write, c.read}), "\n")
		if (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.read, got, c.want)
		}
	}
}
