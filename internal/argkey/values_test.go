package argkey

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

type (
	userID  int64
	orderID int64
	label   string
	ratio   float32
	flag    bool
	list    []list
)

// uuid, decimal and intArray have the shapes of the popular packages' types.
type uuid [16]byte

func (u uuid) Value() (driver.Value, error) { return fmt.Sprintf("%x", u[:]), nil }

type decimal struct {
	value *big.Int
	exp   int32
}

func dec(value int64, exp int32) decimal { return decimal{big.NewInt(value), exp} }

func (d decimal) Value() (driver.Value, error) { return fmt.Sprintf("%de%d", d.value, d.exp), nil }

type intArray []int64

func (a intArray) Value() (driver.Value, error) {
	if a == nil {
		return nil, nil
	}
	b, err := json.Marshal([]int64(a))
	return "{" + string(b[1:len(b)-1]) + "}", err
}

type valuerFunc func() (driver.Value, error)

func (f valuerFunc) Value() (driver.Value, error) { return f() }

// A constant has the shape of pq.GenericArray.
type constant struct{ V any }

func (c constant) Value() (driver.Value, error) { return c.V, nil }

func returning(v any) constant { return constant{v} }

type document map[string]any

func (d document) Value() (driver.Value, error) { return json.Marshal(map[string]any(d)) }

type profile struct {
	Name *string
	Tags map[label][]string
}

func (p profile) Value() (driver.Value, error) { return json.Marshal(p) }

// optional has Value on the pointer, so even a nil one is asked.
type optional struct{ s string }

func (o *optional) Value() (driver.Value, error) {
	if o == nil {
		return "none", nil
	}
	return o.s, nil
}

type rewriter string

func (r rewriter) Value() (driver.Value, error) { return string(r), nil }

func (r rewriter) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return string(r), nil, nil
}

func ptr[T any](v T) *T { return &v }

func positional(values ...any) []driver.NamedValue {
	args := make([]driver.NamedValue, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
	}
	return args
}

func mustEncode(t *testing.T, args []driver.NamedValue) string {
	t.Helper()
	enc, refused := Append(nil, args)
	if refused != "" {
		t.Fatalf("%s was refused", refused)
	}
	return string(enc)
}

var (
	noon    = time.Date(2024, 5, 6, 12, 0, 0, 0, time.UTC)
	started = time.Now()
)

// distinctValues returns, in fresh memory, values of which no two may share a key.
func distinctValues() []any {
	values := []any{
		nil, true, false, 0, 1, -1, int8(1), int16(1), int32(1), int64(1), uint(1), uint8(1), uint16(1), uint32(1),
		uint64(1), uint64(math.MaxUint64), uintptr(1), 1i, 2i, 1 + 1i, complex64(1i),
		float32(1), 1.0, 0.0, math.Copysign(0, -1), math.NaN(), math.Float64frombits(0x7FF8000000000002),
		"", "1", []byte(nil), []byte{}, []byte("1"), json.RawMessage(nil), json.RawMessage{}, json.RawMessage("1"),

		userID(1), userID(2), orderID(1), label(""), label("1"), flag(true), flag(false), time.Duration(1),
		ratio(math.Float32frombits(0x7F800001)), ratio(math.Float32frombits(0x7FC00001)),
		pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,

		time.Time{}, noon, noon.Add(1), noon.Add(time.Second), noon.AddDate(1000, 0, 0), started, started.Round(0),
		noon.In(time.FixedZone("A", 0)), noon.In(time.FixedZone("B", 0)), noon.In(time.FixedZone("A", 60)),
		ptr(noon), []time.Time{noon}, []time.Time{noon.In(time.FixedZone("A", 0))},

		(*int)(nil), (*string)(nil), ptr(0), ptr(1), ptr(ptr(1)), ptr((*int)(nil)), (**int)(nil), ptr[any](1), ptr[any](nil),
		[]int(nil), []int{}, []int{0}, []int{1, 2}, []int{2, 1}, []int64{1, 2}, [2]int{1, 2}, [0]int{}, []float64{1}, []float64{2},
		[]string{"a", "b"}, []string{"ab", ""}, []string{"ab"}, []*string{nil}, []*string{ptr("")}, [1][]byte{{1}},
		[][]int{{1}, {2}}, [][]int{{1, 2}}, [][]int{{1, 2}, nil}, [][]int{{1, 2}, {}}, list{}, list{{}}, list{nil},
		[]any{}, []any{nil}, []any{1}, []any{"1"}, []any{userID(1)}, []any{[]any{1}, 2}, []any{[]any{1, 2}}, []any{[]byte{1}},

		netip.Addr{}, netip.IPv4Unspecified(), netip.IPv6Unspecified(), netip.MustParseAddr("192.0.2.1"),
		netip.MustParseAddr("::ffff:192.0.2.1"), netip.MustParseAddr("fe80::1"), netip.MustParseAddr("fe80::1%a"),
		netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("192.0.2.0/25"),
		netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("192.0.2.1:2"), net.IP{192, 0, 2, 1},

		[16]byte{1}, uuid{1}, uuid{2}, &uuid{1}, (*uuid)(nil), []uuid{{1}}, []uuid{{2}},
		dec(1, 0), []decimal{dec(1, 0)}, []decimal{dec(-1, 0)}, []decimal{dec(2, 0)}, []decimal{dec(1, 1)}, []decimal{{}},
		intArray(nil), intArray{}, intArray{1}, &intArray{1}, (*optional)(nil), &optional{"a"}, []*optional{{"a"}},
		returning(nil), returning("1"), returning([]byte("1")), returning(int64(1)),
		document(nil), document{}, document{"a": "b"}, document{"a": []any{"b", profile{Name: ptr("c")}}},
		profile{}, &profile{ptr("a"), map[label][]string{"b": {"c"}}},
		sql.NullString{String: "a", Valid: true}, sql.NullString{}, sql.NullString{Valid: true}, sql.NullInt64{}, sql.Null[int]{V: 1, Valid: true},
		pgtype.Int8{}, pgtype.Int8{Valid: true}, &pgtype.Int8{}, pgtype.Timestamptz{Time: noon, Valid: true},
		pgtype.Numeric{Int: big.NewInt(1), Valid: true}, pgtype.Numeric{Int: big.NewInt(2), Valid: true},
		pgtype.Range[int]{Lower: 1}, pgtype.Range[int]{Upper: 1}, pgtype.Bits{Bytes: []byte{1}},

		pgx.NamedArgs(nil), pgx.NamedArgs{}, pgx.StrictNamedArgs{}, pgx.NamedArgs{"a": nil}, pgx.NamedArgs{"b": nil},
		pgx.NamedArgs{"a": 1, "b": 2, "c": 3}, pgx.NamedArgs{"a": 2, "b": 1, "c": 3}, pgx.StrictNamedArgs{"a": nil},
		pgx.NamedArgs{"a": uuid{1}, "b": []int{1}, "c": returning([]byte("1"))},
	}
	// Types that print alike, and that pgx sends as different JSON.
	{
		type twin struct {
			pgtype.Text `json:"a"`
		}
		values = append(values, []twin{{}})
	}
	{
		type twin struct {
			pgtype.Text `json:"b"`
		}
		values = append(values, []twin{{}})
	}
	{
		type twin int64
		values = append(values, twin(0))
	}
	{
		type twin string
		values = append(values, twin(""))
	}
	return values
}
