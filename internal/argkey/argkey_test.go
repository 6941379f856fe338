package argkey

import (
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

func TestDistinctValues(t *testing.T) {
	values, twins := distinctValues(), distinctValues()
	var encodings []string
	for i, v := range values {
		enc := mustEncode(t, positional(v))
		if enc != mustEncode(t, positional(twins[i])) {
			t.Errorf("%T %#[1]v has two encodings", v)
		}
		for j, other := range encodings {
			if strings.HasPrefix(enc, other) || strings.HasPrefix(other, enc) {
				t.Errorf("%T %#[1]v cannot be told from %T %#[2]v", v, values[j])
			}
		}
		encodings = append(encodings, enc)
	}
}

// Few and small pieces make lists that differ only in where a piece ends.
func randomValue(rng *rand.Rand, depth int) any {
	s := []string{"", "\x00", "\x01", "\x00\x00", "\x01\x00"}[rng.IntN(5)]
	if depth == 0 || rng.IntN(2) == 0 {
		return []any{
			nil, s, []byte(s), []byte(nil), label(s), len(s), userID(len(s)), uint8(len(s)), s == "",
			strings.Split(s, "\x00"), []string(nil), make([]int, len(s)), make([][]byte, len(s)),
		}[rng.IntN(13)]
	}
	elements := make([]any, rng.IntN(3))
	for i := range elements {
		elements[i] = randomValue(rng, depth-1)
	}
	return elements
}

func TestEncodingsAreEqualOnlyForEqualArguments(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	seen := map[string][]driver.NamedValue{}
	for range 30_000 {
		args := make([]driver.NamedValue, rng.IntN(3))
		for i := range args {
			name, v := []string{"", "\x00", "\x02"}[rng.IntN(3)], randomValue(rng, 2)
			if rng.IntN(8) == 0 {
				v = pgx.NamedArgs{name: v, "\x02": randomValue(rng, 1)}
			}
			args[i] = driver.NamedValue{Name: name, Ordinal: rng.IntN(2), Value: v}
		}
		enc := mustEncode(t, args)
		if other, ok := seen[enc]; ok && !reflect.DeepEqual(args, other) {
			t.Fatalf("one encoding for\n%#v\n%#v", args, other)
		}
		seen[enc] = Copy(args)
		if !reflect.DeepEqual(args, seen[enc]) {
			t.Fatalf("the copy of %#v is %#v", args, seen[enc])
		}
	}
}

// An address or a counter in a type's id would keep processes from sharing.
func TestEncodingIsTheSameInEveryProcess(t *testing.T) {
	const want = "02" + // two arguments, each with its name, position, tag, type id and content
		"00" + "02" + "11" + "f883fd8343db9f4cb07c2d862ccae1d3" + "02" +
		"00" + "04" + "11" + "fde37130a724a53469e2e4ca44c3b57f" + "028099c6e30c0000035554430355544300"
	if got := hex.EncodeToString([]byte(mustEncode(t, positional(userID(1), []time.Time{noon})))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestMonotonicReadingIsTheOneThatIsPrinted(t *testing.T) {
	now := time.Now()
	_, seconds, _ := strings.Cut(now.String(), " m=")
	reading := now.Sub(monotonicZero)
	if got := fmt.Sprintf("+%d.%09d", reading/time.Second, reading%time.Second); got != seconds {
		t.Errorf("got %s, want %s", got, seconds)
	}
}

func TestRefused(t *testing.T) {
	type (
		plain     struct{ A int }
		NamedArgs map[string]any
		loop      *loop
		locked    struct {
			uuid
			Mu sync.Mutex
		}
		linked struct {
			uuid
			Next *int
		}
		boxed struct {
			uuid
			V any
		}
		signed struct {
			uuid
			Coefficient struct{ Sentinel *big.Int }
		}
	)
	cycle, nested := []any{nil, nil}, list{nil}
	cycle[0], cycle[1], nested[0] = cycle, cycle, nested
	var self loop
	self = &self
	var deep any
	for range 100_000 {
		deep = []any{deep}
	}

	for _, v := range []any{
		sql.Out{Dest: new(int)}, &sql.Out{}, plain{}, &plain{}, []plain{{}}, []any{plain{}}, big.NewInt(1),
		rewriter("a"), &pgx.NamedArgs{}, []any{pgx.NamedArgs{}}, NamedArgs{}, map[string]any{}, pgtype.Hstore{},
		func() {}, make(chan int), reflect.ValueOf(new(int)).UnsafePointer(),
		[]locked{{}}, []linked{{}}, []boxed{{}}, []signed{{}}, []valuerFunc{nil},
		cycle, nested, self, deep,
	} {
		for _, arg := range []any{v, pgx.NamedArgs{"a": v, "b": 1}} {
			args := positional(1, arg, 2)
			enc, refused := Append([]byte("key"), args)
			if string(enc) != "key" || refused != fmt.Sprintf("%T", v) {
				t.Errorf("%T in %T: got %.20q, refused %q", v, arg, enc, refused)
			}
			if got := reflect.TypeOf(args[1].Value); got != reflect.TypeOf(arg) {
				t.Errorf("%T was replaced by %s", arg, got)
			}
		}
	}
}

func TestCommonArgumentsDoNotAllocate(t *testing.T) {
	args := positional(nil, true, 1000, int32(1000), int64(1000), uint64(1000), 1.5, "a", []byte("a"), noon, started)
	if n := testing.AllocsPerRun(10, func() {
		var buf [512]byte
		Append(buf[:0], args)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestLongListsCountToTheirEnd(t *testing.T) {
	values := make([]any, 100_000)
	for i := range values {
		values[i] = userID(i)
	}
	encode := func() (string, string) {
		return mustEncode(t, Copy(positional(values...))), mustEncode(t, Copy(positional(values)))
	}
	args, elements := encode()
	values[len(values)-1] = userID(0)
	if a, e := encode(); a == args || e == elements {
		t.Error("the last value is not in the encoding")
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct {
		name   string
		values []any
	}{
		{"common", []any{int64(1000), "name", noon}},
		{"named", []any{userID(1000)}},
		{"valuer", []any{sql.NullInt64{Int64: 1000, Valid: true}}},
		{"decimal", []any{dec(1000, -2)}},
		{"1000 elements", []any{make([]int64, 1000)}},
		{"100000 elements", []any{make([]int64, 100_000)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			args := positional(c.values...)
			var buf []byte
			for b.Loop() {
				buf, _ = Append(buf[:0], args)
			}
		})
	}
}
