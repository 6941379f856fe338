package argkey

import (
	"database/sql"
	"database/sql/driver"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"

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

var uuidDigitsText = strings.ReplaceAll(uuidText, "-", "")

func TestSumGoesByValue(t *testing.T) {
	seen := map[uint64]any{}
	for _, alike := range [][]any{
		append([]any{
			"7.00", "07", " +7 ", "0.7e1", dec(70, -1), pgtype.Numeric{Int: big.NewInt(70), Exp: -1, Valid: true},
			positional(pgx.QueryExecModeExec, 7), positional(pgx.QueryResultFormats{1}, pgx.QueryResultFormatsByOID{}, 7),
		}, sevens...),
		nulls,
		{8}, {-7, "-7"}, {0, false, math.Copysign(0, -1), "0", "-0", "f"}, {1, true, flag(true), "true", "TRUE", "t", "on"},
		{uint64(math.MaxUint64), "18446744073709551615"},
		{"a", []byte("a"), label("a"), ptr("a"), pgtype.Text{String: "a", Valid: true}, `\x61`}, {"b"}, {"1-2"},
		{
			uuidBytes, uuidBytes[:], &uuidBytes, uuid(uuidBytes), uuidText, strings.ToUpper(uuidText), "{" + uuidText + "}",
			uuidDigitsText, "urn:uuid:" + uuidText, []byte(uuidText), pgtype.UUID{Bytes: uuidBytes, Valid: true},
		},
		{netip.MustParseAddr("192.0.2.1"), net.IPv4(192, 0, 2, 1), "192.0.2.1"},
		{positional(1, 2)}, {positional(2, 1)},
		{
			pgx.NamedArgs{"a": 1, "b": 2}, pgx.StrictNamedArgs{"b": "2", "a": int8(1)},
			[]driver.NamedValue{{Name: "a", Ordinal: 1, Value: 1}, {Name: "b", Ordinal: 2, Value: 2}},
			[]driver.NamedValue{{Name: "b", Ordinal: 1, Value: 2}, {Name: "a", Ordinal: 2, Value: 1}},
		},
		{pgx.NamedArgs{"a": 2, "b": 1}},
	} {
		want, _ := Sum(argsOf(alike[0]))
		if other, ok := seen[want]; ok {
			t.Errorf("%#v collides with %#v", alike[0], other)
		}
		seen[want] = alike[0]
		for _, v := range alike {
			if got, ok := Sum(argsOf(v)); !ok || got != want {
				t.Errorf("%#v (%t) differs from %#v", v, ok, alike[0])
			}
		}
	}
}

// Processes of earlier releases compute these too.
func TestSumsDoNotChange(t *testing.T) {
	for _, c := range []struct {
		args any
		want uint64
	}{
		{7, 0x220797f70c225157},
		{0, 0xa867e3e8fb01f18a},
		{true, 0xb1e73731f0875744},
		{uuidText, 0xc94c9e7087a8f967},
		{positional("Ann Lee", nil, -3), 0x02c0709032bd2966},
		{pgx.NamedArgs{"id": 7}, 0x9cbc0ce9763440cf},
	} {
		if got, ok := Sum(argsOf(c.args)); !ok || got != c.want {
			t.Errorf("%#v: got %#x (%t), want %#x", c.args, got, ok, c.want)
		}
	}
}

func TestSumIsEqualWhereTheKeyIs(t *testing.T) {
	twins := distinctValues()
	for i, v := range distinctValues() {
		a, _ := Sum(positional(v))
		if b, _ := Sum(Copy(positional(twins[i]))); a != b {
			t.Errorf("%#v has two sums", v)
		}
	}
}

func TestSumRefusesWhatHasManySpellings(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for _, v := range []any{
		failing{}, map[string]any{}, struct{}{}, cycle, pgx.NamedArgs{"a": func() {}, "b": 1},
		0.1, "0.10", noon, "2024-05-06T13:00:00+01:00", "2024-05-06", []int{1, 2}, intArray{1, 2}, "{1, 2}", "{1,\n2}",
	} {
		if _, ok := Sum(positional(v, 1)); ok {
			t.Errorf("%#v has a sum", v)
		}
	}
}

func TestSumDoesNotAllocate(t *testing.T) {
	long := strings.Repeat("long ", 100)
	for _, v := range []any{nil, true, 1000, "1000", long, uuidText, userID(1000), ptr(1000)} {
		args := positional(v)
		if n := testing.AllocsPerRun(10, func() { Sum(args) }); n != 0 {
			t.Errorf("%#v: %v allocations", v, n)
		}
	}
}

func TestUsualSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"":                              "",
		"user:7":                        "user:7",
		"user:0:100":                    "user:0:100",
		"Ann Lee":                       "Ann Lee",
		"t:7":                           "t:7",
		"5f:f5":                         "5f:f5",
		"user:007":                      "user:7",
		"user07":                        "user7",
		"user: +7.00 ":                  "user:7",
		"user:1e+06:x":                  "user:1000000:x",
		"user:1.234567E+06":             "user:1234567",
		"1e3:1e+:1e+300":                "1e3:1e+:1e+300",
		"price:1.50":                    "price:1.5",
		"on:TRUE:f":                     "on:1:0",
		"t":                             "1",
		"doc:" + uuidText:               "doc:" + uuidText,
		"doc:" + uuidDigitsText + ":07": "doc:" + uuidText + ":7",
		"doc:{" + uuidText + "}":        "doc:" + uuidText,
		"doc:urn:uuid:" + uuidText:      "doc:" + uuidText,
		"feed-" + uuidDigitsText:        "feed-" + uuidText,
		"page" + uuidDigitsText:         "page" + uuidText,
	} {
		if got := string(AppendUsual(nil, []byte(text))); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestUsualTagsArePlainlyUsual(t *testing.T) {
	for _, tag := range []string{"products", "user:0", "order_item:70:blue-shirt", uuidText, "org:" + uuidText + ":doc:" + uuidText} {
		if !IsPlainlyUsual([]byte(tag)) {
			t.Errorf("%q takes the slow way", tag)
		}
	}
}

func TestWhatIsPlainlyUsualIsUsual(t *testing.T) {
	pieces := []string{
		":", ":", ":", "-", ".", "+", " ", "\n", "{", "}", "_", "é", "e+", "0", "7", "a", "user", "abcdef12", "urn:uuid:", "URN:UUID:",
		"t", "F", "y", "n", "True", "false", "yes", "No", "on", "OFF", uuidText, uuidText, uuidDigitsText, uuidText[1:],
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		var text []byte
		for range 1 + random.IntN(6) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		if usual := AppendUsual(nil, text); IsPlainlyUsual(text) && string(usual) != string(text) {
			t.Fatalf("%q is said to be usual, but becomes %q", text, usual)
		}
	}
}

type colour int

func (c colour) String() string { return [...]string{"red", "green"}[c] }

func TestStringThatPanicsIsNotSent(t *testing.T) {
	if sent, ok := SentValue(colour(9)); ok {
		t.Errorf("got %v", sent)
	}
}

func TestSpellings(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	for _, c := range []struct {
		arg  any
		want string // the extra ones in brackets
	}{
		{7, "7"},
		{"07", "07 (7)"},
		{"1e3", "1e3 (1000)"},
		{".5", ".5 (0.5)"},
		{"07.", "07. (7.) (7)"},
		{"-0", "-0 (0)"},
		{"12345678901234567891", "12345678901234567891"},
		{true, "true (1)"},
		{colour(1), "1 (green)"},
		{[]any{ptr(colour(0))}, "0 (red)"},
		{colour(9), "9"},
		{[]byte("sixteen-letters!"), "sixteen-letters! (73697874-6565-6e2d-6c65-747465727321)"},
		{"sixteen-letters!", "sixteen-letters!"},
		{[]int{}, ""},
		{&[2][]any{{1, "a"}, {ptr(3)}}, "1 a 3"},
		{[]uuid{uuidBytes}, uuidDigitsText + " (" + uuidText + ")"},
		{[]byte("{\x00-------------}"), "{\x00-------------} (7b002d2d-2d2d-2d2d-2d2d-2d2d2d2d2d7d)"},
		{intArray{1, 2}, "({1,2}) 1 2"},
		{pgtype.FlatArray[int]{1, 2}, "1 2"},
		{pgtype.Array[pgtype.Int8]{Elements: []pgtype.Int8{{Int64: 1, Valid: true}}, Valid: true}, "1"},
		{returning(`{{"a\"b" , c d },{"","NULL"}}`), `({{"a\"b" , c d },{"","NULL"}}) a"b c d  NULL`},
		{`{"\\x61"}`, `({"\\x61"}) \x61 (a)`},
		{"[0:1]={7,8}", "([0:1]={7,8}) 7 8"},
		{`[1, "a"]`, `([1, "a"]) 1 a`},
		{"[draft]", "[draft]"},
		{make([]int, 1000), "0 0 0 0 0"},
		{nil, "refused"},
		{[]int(nil), "refused"},
		{pgtype.Array[int]{}, "refused"},
		{[]any{1, nil}, "refused"},
		{"{1,NULL}", "refused"},
		{`{"2024-05-06 12:00:00Z"}`, "refused"},
		{[]float64{1.5}, "refused"},
		{cycle, "refused"},
	} {
		spellings, ok := Spellings(c.arg, 4)
		var texts []string
		for _, s := range spellings {
			if s.Extra {
				s.Text = "(" + s.Text + ")"
			}
			texts = append(texts, s.Text)
		}
		if !ok {
			texts = []string{"refused"}
		}
		if got := strings.Join(texts, " "); got != c.want {
			t.Errorf("%T: got %q, want %q", c.arg, got, c.want)
		}
		if text, ok := Text(c.arg); ok && HasOneSpelling(c.arg, text) && c.want != text {
			t.Errorf("%q is said to have one spelling", text)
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
