package engine_test

import (
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	sc "github.com/sqlcollapse/sqlcollapse"
)

// A literalList is sent as the text of an array, as pq.Array's result is.
type literalList string

func (l literalList) Value() (driver.Value, error) { return string(l), nil }

// wantEviction checks that write evicts the read of id, and leaves another alone.
func wantEviction(r *rig, id any, what string, write func()) {
	r.Helper()
	const unrelated = 123456
	r.check(r.ask(bg, taggedRead, unrelated).wait().err)
	equal(r, fmt.Sprintf("a read of %#v is cached", id), r.evicts(id, func() {}), false)
	equal(r, fmt.Sprintf("%s evicts a read of %#v", what, id), r.evicts(id, write), true)
	r.ask(bg, taggedRead, unrelated).as(sc.OutcomeCached)
}

func TestListMakesATagForEachElement(t *testing.T) {
	run(t, pooled(4), func(r *rig) {
		r.fake.CheckArg = acceptAll
		longest := make([]int, 1024)
		for i := range longest {
			longest[i] = i + 1
		}
		for _, list := range []any{
			[]int64{1, 2}, []string{"1", "02"}, pgtype.FlatArray[int]{1, 2}, literalList("{1,2}"), `{"1", "2"}`, "[1,2]",
			pgtype.Array[int]{Elements: []int{1, 2}, Dims: []pgtype.ArrayDimension{{Length: 2, LowerBound: 1}}, Valid: true},
			longest, literalList("{" + strings.Repeat("1,", 1023) + "2}"),
		} {
			wantEviction(r, 2, "a list", func() { r.exec(bg, taggedWrite, list) })
			wantEviction(r, list, "an element", func() { r.exec(bg, taggedWrite, 2) })
			wantEviction(r, list, "a list that overlaps", func() { r.exec(bg, taggedWrite, []int{2, 5000}) })
		}
		wantEviction(r, "1:b", "two lists", func() {
			r.exec(bg, "/* sqlcollapse tag=user:$1:$2 */ UPDATE t SET n = 0 WHERE a = ANY($1) AND b = ANY($2)", []int{1, 2}, []string{"a", "b"})
		})
		equal(r, "an empty list evicts", r.evicts(2, func() { r.exec(bg, taggedWrite, []int{}) }), false)

		tooLong := append(slices.Clone(longest), 1025)
		r.ask(bg, taggedRead, tooLong).because(sc.ReasonBadTag)
		equal(r, "too long a list evicts all", r.evicts(9999, func() { r.exec(bg, taggedWrite, tooLong) }), true)
	})
}

func TestSpellingsOfOneValueEvictEachOther(t *testing.T) {
	id := [16]byte{0: 0xab, 1: 0x07, 15: 1}
	const dashed, digits = "ab070000-0000-0000-0000-000000000001", "ab070000000000000000000000000001"
	run(t, pooled(4), func(r *rig) {
		r.fake.CheckArg = acceptAll
		for _, alike := range [][]any{
			{7, "07", "+7", "7.0", " 7", []byte("007")},
			{true, 1, "t", "TRUE"},
			{false, 0, "f", "off"},
			{id, id[:], dashed, digits, strings.ToUpper(digits), "{" + dashed + "}", "urn:uuid:" + dashed},
			{"sixteen-letters!", []byte("sixteen-letters!")},
		} {
			for _, read := range alike {
				for _, written := range alike {
					what := fmt.Sprintf(" with %#v", written)
					wantEviction(r, read, "a write"+what, func() { r.exec(bg, taggedWrite, written) })
					equal(r, fmt.Sprintf("Forget%s evicts %#v", what, read), r.evicts(read, func() { r.Forget(bg, taggedRead, written) }), true)
					if text, ok := written.(string); ok {
						wantEviction(r, read, "ForgetTags"+what, func() { r.check(r.ForgetTags(bg, "user:"+text)) })
						wantEviction(r, read, "WithTags"+what, func() { r.exec(sc.WithTags(bg, "user:"+text), update) })
					}
				}
			}
		}

		tagged := sc.WithTags(keeping(), "user:"+digits)
		r.read(tagged).wait()
		r.exec(bg, taggedWrite, id)
		r.read(tagged).as(sc.OutcomeExecuted)
	})
}

func TestForgetNeverMissesAValueWithManySpellings(t *testing.T) {
	noon := time.Date(2024, 5, 6, 12, 0, 0, 0, time.UTC)
	run(t, pooled(4), func(r *rig) {
		r.fake.CheckArg = acceptAll
		for _, alike := range [][]any{
			{noon, noon.In(time.FixedZone("", 3600)), "2024-05-06T13:00:00+01:00", "2024-05-06 12:00:00Z"},
			{0.1, float32(0.1), "0.10", "1e-1"},
			{1000, "1e3"},
			{[]int{1, 2}, literalList("{1,2}"), `{"1", 2}`},
		} {
			for _, read := range alike {
				for _, written := range alike {
					r.ask(keeping(), byID, read).wait()
					r.ask(keeping(), byID, read).as(sc.OutcomeCached)
					r.Forget(bg, byID, written)
					r.ask(keeping(), byID, read).as(sc.OutcomeExecuted)
				}
			}
		}
	})
}
