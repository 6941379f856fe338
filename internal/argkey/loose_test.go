package argkey

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"math/big"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const uuidText = "ab000000-0000-0000-0000-000000000001"

var (
	uuidBytes = [16]byte{0: 0xab, 15: 1}
	sevens    = []any{
		7, int64(7), uint8(7), 7.0, float32(7), ptr(7), ptr(ptr(int64(7))), "7", []byte("7"), userID(7), label("7"),
		returning(int64(7)), sql.NullInt64{Int64: 7, Valid: true}, pgtype.Int8{Int64: 7, Valid: true}, &sql.Null[int]{V: 7, Valid: true},
	}
	nulls = []any{nil, (*int)(nil), []byte(nil), sql.NullString{}, (*uuid)(nil), pgtype.Int8{}, intArray(nil)}
)

// argsOf returns v as an argument list, unless it is one.
func argsOf(v any) []driver.NamedValue {
	if args, ok := v.([]driver.NamedValue); ok {
		return args
	}
	return positional(v)
}

func TestLooseGoesByWhatIsNamed(t *testing.T) {
	east := time.FixedZone("east", 3600)
	seen := map[string]any{}
	for _, alike := range [][]any{
		append([]any{
			"7.00", dec(70, -1), pgtype.Numeric{Int: big.NewInt(70), Exp: -1, Valid: true}, positional(pgx.QueryExecModeExec, 7),
			positional(pgx.QueryResultFormats{1}, pgx.QueryResultFormatsByOID{}, 7),
		}, sevens...),
		nulls,
		{8}, {-7, "-7"}, {0, false, math.Copysign(0, -1), "0"}, {1, true, flag(true), "true"},
		{0.1, float32(0.1), "0.10", sql.Null[float32]{V: 0.1, Valid: true}},
		{uint64(math.MaxUint64), "18446744073709551615"},
		{"a", []byte("a"), label("a"), ptr("a"), pgtype.Text{String: "a", Valid: true}}, {"b"}, {"1-2"}, {"{a"},
		{
			uuidBytes, uuidBytes[:], &uuidBytes, uuid(uuidBytes), uuidText, strings.ToUpper(uuidText), "{" + uuidText + "}",
			[]byte(uuidText), pgtype.UUID{Bytes: uuidBytes, Valid: true},
		},
		{noon, noon.In(east), &noon, sql.NullTime{Time: noon, Valid: true}, "2024-05-06T13:00:00+01:00"},
		{started, started.Round(0), started.In(east)},
		{netip.MustParseAddr("192.0.2.1"), net.IPv4(192, 0, 2, 1), "192.0.2.1"},
		{[]int{1, 2}, [2]int64{1, 2}, []any{"1", 2.0}, intArray{1, 2}, &intArray{1, 2}, `{"1","2"}`, "{1, 2}", pgtype.FlatArray[int]{1, 2}},
		{[]int{2, 1}}, {positional(1, 2)}, {positional(2, 1)},
		{[]string{`a"b`, "c, d", "{e}"}, returning(`{"a\"b","c, d","{e}"}`)},
		{[][]*bool{{ptr(true), nil}, {ptr(true), ptr(false)}}, returning("{{t,NULL},{t,f}}")},
		{[][]byte{{1}, {2}}, returning(`{"\\x01","\\x02"}`)},
		{[]time.Time{noon, noon}, returning(`{2024-05-06 12:00:00Z,"2024-05-06 13:00:00+01:00"}`)},
		{[]uuid{uuidBytes, uuidBytes}, []string{uuidText, uuidText}},
		{
			pgx.NamedArgs{"a": 1, "b": 2}, pgx.StrictNamedArgs{"b": "2", "a": int8(1)},
			[]driver.NamedValue{{Name: "a", Ordinal: 1, Value: 1}, {Name: "b", Ordinal: 2, Value: 2}},
			[]driver.NamedValue{{Name: "b", Ordinal: 1, Value: 2}, {Name: "a", Ordinal: 2, Value: 1}},
		},
		{pgx.NamedArgs{"a": 2, "b": 1}},
	} {
		want, _ := AppendLoose(nil, argsOf(alike[0]))
		if other, ok := seen[string(want)]; ok {
			t.Errorf("%#v collides with %#v", alike[0], other)
		}
		seen[string(want)] = alike[0]
		for _, v := range alike {
			if got, ok := AppendLoose(nil, argsOf(v)); !ok || string(got) != string(want) {
				t.Errorf("%#v (%t) differs from %#v", v, ok, alike[0])
			}
		}
	}
}

func TestLooseIsEqualWhereTheKeyIs(t *testing.T) {
	twins := distinctValues()
	for i, v := range distinctValues() {
		a, _ := AppendLoose(nil, positional(v))
		if b, _ := AppendLoose(nil, Copy(positional(twins[i]))); string(a) != string(b) {
			t.Errorf("%#v has two encodings", v)
		}
	}
}

func TestLooseCannotTell(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for _, v := range []any{failing{}, map[string]any{}, struct{}{}, cycle, pgx.NamedArgs{"a": func() {}, "b": 1}} {
		if enc, ok := AppendLoose([]byte("key"), positional(v, 1)); ok || string(enc) != "key" {
			t.Errorf("%T: %q, %t", v, enc, ok)
		}
	}
}

func TestLooseDoesNotAllocate(t *testing.T) {
	long := strings.Repeat("long ", 100)
	for _, v := range []any{nil, true, 1000, 1.5, "1000", long, []byte(long), uuidText, uuidBytes, noon, userID(1000), ptr(1000), []int{1000}} {
		args := positional(v)
		if n := testing.AllocsPerRun(10, func() { AppendLoose(make([]byte, 0, 8), args) }); n != 0 {
			t.Errorf("%T: %v allocations", v, n)
		}
	}
}

func TestText(t *testing.T) {
	for want, values := range map[string][]any{
		"7":      sevens,
		"true":   {true, flag(true)},
		uuidText: {uuidText, uuidBytes, &uuidBytes, pgtype.UUID{Bytes: uuidBytes, Valid: true}},
		"":       append([]any{noon, 0.1, math.Inf(1), []int{7}, failing{}, struct{}{}}, nulls...),
	} {
		for _, v := range values {
			if got, ok := Text(v); got != want || ok != (want != "") {
				t.Errorf("%#v: %q, %t", v, got, ok)
			}
		}
	}
}
