package sqlrows

import (
	"database/sql/driver"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/observe"
)

func digestOf(rows driver.Rows, how reading) (digest observe.Digest, ok bool) {
	transcript(Hashing(rows, func(d observe.Digest, good bool) { digest, ok = d, good }), how)
	return digest, ok
}

func table(rows ...row) fakedb.Set {
	return fakedb.Set{Columns: []string{"a", "b"}, Rows: rows}
}

func sets(sets ...fakedb.Set) *fakedb.Result { return &fakedb.Result{Sets: sets} }

func TestHashingChangesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	for range 40 {
		answer, calls := randomAnswer(rng), 0
		_, rows := live(t, fakedb.Full, answer)
		_, inner := live(t, fakedb.Full, answer)
		var first observe.Digest
		same(t, "hashing", transcript(Hashing(inner, func(d observe.Digest, _ bool) { first = d; calls++ }), whole), transcript(rows, whole))

		for _, set := range answer.Sets {
			rng.Shuffle(len(set.Rows), func(i, j int) { set.Rows[i], set.Rows[j] = set.Rows[j], set.Rows[i] })
		}
		_, rows = live(t, fakedb.Full, answer)
		if shuffled, ok := digestOf(rows, whole); calls != 1 || !ok || !first.Whole || shuffled != first {
			t.Fatalf("%d calls with %+v; in another order %+v, %t", calls, first, shuffled, ok)
		}
	}
}

func TestDigestsDiffer(t *testing.T) {
	type text string
	a, b := row{"a", "a"}, row{"b", "b"}
	answers := []*fakedb.Result{
		sets(table()), sets(table(a)), sets(table(a, a)), sets(table(b, b)), sets(table(a, b)),
		sets(table(a), table(b)), sets(table(b), table(a)), sets(table(row{"a", "b"}, row{"b", "a"})),
		sets(table(row{"aa", ""})), sets(table(row{[]byte("a"), []byte("a")})), sets(table(row{[]byte("aa"), []byte{}})),
	}
	setLocal(t, "Asia/Tokyo")
	for _, v := range append(portable(), text("text"), text("other"), [2]byte{1, 2}, [2]byte{2, 1}, noon.Add(1)) {
		if when, ok := v.(time.Time); !ok || when.Location().String() != "Etc/UTC" { // which reads as UTC does
			answers = append(answers, fakedb.Row(v))
		}
	}
	seen := map[[2]uint64]int{}
	for i, answer := range answers {
		_, rows := live(t, fakedb.Full, answer)
		d, ok := digestOf(rows, whole)
		if j, known := seen[d.Sum]; known || !ok {
			t.Errorf("%v: ok is %t, or the sum is that of %v", answer.Sets, ok, answers[j].Sets)
		}
		seen[d.Sum] = i
	}
}

func TestDigestSaysHowFarItGoes(t *testing.T) {
	one, two := table(row{1, 2}), table(row{1, 2}, row{3, 4})
	for name, c := range map[string]struct {
		answer    *fakedb.Result
		how       reading
		rows      int64
		whole, ok bool
	}{
		"all":                {sets(two, one), whole, 3, true, true},
		"QueryRow":           {sets(one), reading{rows: 1, sets: 1}, 1, false, true},
		"the first set":      {sets(two, one), reading{rows: math.MaxInt, sets: 1}, 2, false, true},
		"a set left early":   {sets(two, one), reading{rows: 2, sets: math.MaxInt}, 3, false, true},
		"an error":           {sets(fakedb.Set{Err: errRows}), whole, 0, false, false},
		"an error at Close":  {&fakedb.Result{CloseErr: errClose}, whole, 0, true, false},
		"an unhashable cell": {fakedb.Row([]string{"a"}), whole, 1, true, false},
	} {
		_, rows := live(t, fakedb.Full, c.answer)
		if d, ok := digestOf(rows, c.how); d.Rows != c.rows || d.Whole != c.whole || ok != c.ok {
			t.Errorf("%s: %+v, ok is %t", name, d, ok)
		}
	}
}
