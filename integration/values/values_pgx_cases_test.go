package values_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const schema = `
	CREATE TYPE "Mood" AS ENUM ('sad', 'ok');
	CREATE TYPE person AS (name text, age int, mood "Mood", born timestamptz);
	CREATE TYPE span AS RANGE (subtype = float8);
	CREATE DOMAIN ids AS int[];
	CREATE TYPE unregistered AS (a int, b text);
	CREATE TYPE colour AS ENUM ('red')`

// customize makes a connection's types differ from the defaults in each way
// that pgx offers.
func customize(ctx context.Context, conn *pgx.Conn) error {
	m := conn.TypeMap()
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	if err != nil {
		return err
	}
	setZone(m, tokyo)
	m.RegisterType(&pgtype.Type{Name: "timestamp", OID: pgtype.TimestampOID, Codec: &pgtype.TimestampCodec{ScanLocation: tokyo}})
	m.RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.JSONBCodec{
		Marshal: json.Marshal,
		Unmarshal: func(data []byte, v any) error {
			d := json.NewDecoder(bytes.NewReader(data))
			d.UseNumber()
			return d.Decode(v)
		},
	}})
	for _, name := range []string{`"Mood"`, `"_Mood"`, "person", "_person", "span", "ids"} {
		typ, err := conn.LoadType(ctx, name)
		if err != nil {
			return err
		}
		m.RegisterType(typ)
	}
	m.RegisterDefaultPgType(new(colours), "_text")
	m.TryWrapScanPlanFuncs = append([]pgtype.TryWrapScanPlanFunc{wrapBoxed}, m.TryWrapScanPlanFuncs...)
	return nil
}

func setZone(m *pgtype.Map, loc *time.Location) {
	typ := &pgtype.Type{Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: loc}}
	m.RegisterType(typ)
	m.RegisterType(&pgtype.Type{Name: "_timestamptz", OID: pgtype.TimestamptzArrayOID, Codec: &pgtype.ArrayCodec{ElementType: typ}})
}

type (
	mood    string
	colours []string // known only through RegisterDefaultPgType
	stamp   time.Time
	blob    []byte
	loop    *loop
	person  struct {
		Name string
		Age  *int
		Mood mood
		Born time.Time
	}
	pair struct {
		A int
		B string
	}
)

// A boxed can be scanned only through wrapBoxed.
type boxed struct{ n int64 }

type boxedPlan struct{ next pgtype.ScanPlan }

func (p *boxedPlan) SetNext(next pgtype.ScanPlan)    { p.next = next }
func (p *boxedPlan) Scan(src []byte, dest any) error { return p.next.Scan(src, &dest.(*boxed).n) }

func wrapBoxed(dest any) (pgtype.WrappedScanPlanNextSetter, any, bool) {
	if b, ok := dest.(*boxed); ok {
		return new(boxedPlan), &b.n, true
	}
	return nil, nil, false
}

// These have pgtype's scanning methods, and not database/sql's.
type (
	nativeInt   struct{ V pgtype.Int8 }
	nativeFloat struct{ V pgtype.Float8 }
	nativeBool  struct{ V pgtype.Bool }
	nativeDate  struct{ V pgtype.Date }
	nativeTime  struct{ V pgtype.Timestamptz }
	nativeText  struct{ V pgtype.Text }
	nativeStamp struct{ V pgtype.Timestamp }
	nativeOID   struct{ V pgtype.Uint32 }
	refusing    struct{}
	spoiler     []byte // overwrites the bytes that it is lent
)

func (n *nativeInt) ScanInt64(v pgtype.Int8) error               { n.V = v; return nil }
func (n *nativeFloat) ScanFloat64(v pgtype.Float8) error         { n.V = v; return nil }
func (n *nativeBool) ScanBool(v pgtype.Bool) error               { n.V = v; return nil }
func (n *nativeDate) ScanDate(v pgtype.Date) error               { n.V = v; return nil }
func (n *nativeTime) ScanTimestamptz(v pgtype.Timestamptz) error { n.V = v; return nil }
func (n *nativeText) ScanText(v pgtype.Text) error               { n.V = v; return nil }
func (n *nativeStamp) ScanTimestamp(v pgtype.Timestamp) error    { n.V = v; return nil }
func (n *nativeOID) ScanUint32(v pgtype.Uint32) error            { n.V = v; return nil }
func (*refusing) ScanText(pgtype.Text) error                     { return errors.New("refused") }

func (s *spoiler) ScanBytes(b []byte) error {
	*s = bytes.Clone(b)
	clear(b)
	return nil
}

func to[T any]() reflect.Type { return reflect.TypeFor[T]() }

// everywhere is tried on every expression.
var everywhere = []reflect.Type{
	to[any](), to[string](), to[*string](), to[[]byte](), to[sql.RawBytes](), to[blob](), to[int64](), to[float32](),
	to[time.Time](), to[sql.NullString](), to[[]string](), to[[]any](), to[map[string]any](), to[spoiler](),
	to[pgtype.FlatArray[byte]](), to[pgtype.PreallocBytes](), to[pgtype.UndecodedBytes](), to[chan int](), to[uintptr](),
	to[nativeText](),
}

// cases has expressions, and for each the destinations that bare pgx accepts
// with customize since Go 1.27.
var cases = []struct {
	expr  string
	dests []reflect.Type
}{
	{`n::int2`, []reflect.Type{to[int8](), to[nativeInt](), to[pgtype.Int2]()}},
	{`n::int8 << 40`, []reflect.Type{to[nativeInt](), to[*nativeInt](), to[boxed](), to[time.Duration]()}},
	{`(-n)::int2`, []reflect.Type{to[nativeInt]()}},
	{`-n`, []reflect.Type{to[nativeInt]()}},
	{`(4294967295 - n)::oid`, []reflect.Type{to[uint32](), to[nativeOID]()}},
	{`'7'::xid`, []reflect.Type{to[nativeOID]()}},
	{`-1e100::float8`, []reflect.Type{to[nativeFloat]()}},
	{`'-Infinity'::float4`, []reflect.Type{to[nativeFloat]()}},
	{`date '0044-03-15 BC' + n`, []reflect.Type{to[nativeDate]()}},
	{`date '-infinity'`, []reflect.Type{to[nativeDate]()}},
	{`date 'infinity'`, []reflect.Type{to[nativeDate]()}},
	{`timestamp '1969-12-31 23:59:59.000001'`, []reflect.Type{to[nativeStamp]()}},
	{`timestamp '-infinity'`, []reflect.Type{to[nativeStamp]()}},
	{`timestamptz '1900-01-01 00:00:00.5+02'`, []reflect.Type{to[nativeTime]()}},
	{`NULL::person`, []reflect.Type{to[*person]()}},
	{`0.1::float4`, []reflect.Type{to[float64](), to[nativeFloat]()}},
	{`n / 7.0::float8`, []reflect.Type{to[nativeFloat]()}},
	{`1.50::numeric(5,2)`, []reflect.Type{to[pgtype.Numeric](), to[nativeFloat]()}},
	{`n % 2 = 0`, []reflect.Type{to[bool](), to[nativeBool]()}},
	{`nullif(n % 3, 0)`, []reflect.Type{to[*int](), to[sql.Null[int]](), to[nativeInt]()}},
	{`NULL::int[]`, []reflect.Type{to[[]int](), to[*[]int](), to[pgtype.Array[int]]()}},
	{`''::text`, []reflect.Type{to[mood](), to[spoiler]()}},
	{`repeat('é', n * 20)::varchar(999)`, []reflect.Type{to[pgtype.Text]()}},
	{`''::bytea`, []reflect.Type{to[spoiler]()}},
	{`repeat('\001', n * 20)::bytea`, []reflect.Type{to[spoiler](), to[pgtype.PreallocBytes]()}},
	{`date '2024-02-29' + n`, []reflect.Type{to[stamp](), to[nativeDate]()}},
	{`timestamp '2024-07-06 12:00:00.123456'`, []reflect.Type{to[pgtype.Timestamp]()}},
	{`timestamptz '2024-07-06 12:00+02'`, []reflect.Type{to[nativeTime](), to[sql.NullTime]()}},
	{`timestamptz 'infinity'`, []reflect.Type{to[nativeTime]()}},
	{`interval '1 day 2 hours'`, []reflect.Type{to[pgtype.Interval]()}},
	{`'00112233-4455-6677-8899-aabbccddeeff'::uuid`, []reflect.Type{to[[16]byte](), to[pgtype.UUID]()}},
	{`'192.0.2.1'::inet`, []reflect.Type{to[netip.Addr](), to[netip.Prefix](), to[net.IPNet]()}},
	{`point(n, 2)`, []reflect.Type{to[pgtype.Point]()}},
	{`ARRAY[n, 2]`, []reflect.Type{to[[]int32](), to[*[]int64](), to[[2]int](), to[pgtype.FlatArray[byte]]()}},
	{`ARRAY[n, NULL]`, []reflect.Type{to[[]*int](), to[[]sql.NullInt64]()}},
	{`'{}'::text[]`, []reflect.Type{to[[]string]()}},
	{`'[0:1][2:3]={{1,2},{3,4}}'::int[]`, []reflect.Type{to[[][]int](), to[pgtype.Array[int]]()}},
	{`ARRAY['a,"b"', 'NULL', '']`, []reflect.Type{to[[]mood](), to[[][]byte]()}},
	{`ARRAY['\x00ff'::bytea]`, []reflect.Type{to[[][]byte](), to[[]spoiler]()}},
	{`ARRAY[timestamptz '2024-07-06 12:00+02']`, []reflect.Type{to[[]time.Time]()}},
	{`ARRAY[timestamp '2024-07-06 12:00']`, []reflect.Type{to[[]time.Time]()}},
	{`int4range(n, 99)`, []reflect.Type{to[pgtype.Range[int32]](), to[pgtype.Range[pgtype.Int4]]()}},
	{`tstzrange('2024-01-01+00', NULL)`, []reflect.Type{to[pgtype.Range[time.Time]]()}},
	{`'{[1,2),[5,7)}'::int4multirange`, []reflect.Type{to[pgtype.Multirange[pgtype.Range[int]]]()}},
	{`span(0.5, n)`, []reflect.Type{to[pgtype.Range[float64]]()}},
	{`'ok'::"Mood"`, []reflect.Type{to[mood]()}},
	{`'{ok,sad}'::"Mood"[]`, []reflect.Type{to[[]mood](), to[[]string]()}},
	{`'{red}'::colour[]`, []reflect.Type{to[colours]()}},
	{`ARRAY[n]::ids`, []reflect.Type{to[[]int]()}},
	{`ROW('Ann', n, 'ok', '2000-01-01+00')::person`, []reflect.Type{to[person](), to[*person]()}},
	{`ARRAY[ROW('Bo', NULL, 'sad', '2000-01-01+00')::person]`, []reflect.Type{to[[]person]()}},
	{`ROW(n, 'x')::unregistered`, nil},
	{`'{"A": 1, "B": "x"}'::json`, []reflect.Type{to[pair](), to[*pair](), to[json.RawMessage]()}},
	{`'{"A": 9007199254740993}'::jsonb`, []reflect.Type{to[map[string]any](), to[map[string]uint64]()}},
	{`'[1, 2]'::jsonb`, []reflect.Type{to[[]int](), to[[]any]()}},
	{`'null'::jsonb`, []reflect.Type{to[*pair](), to[map[string]any]()}},
	{`NULL::jsonb`, []reflect.Type{to[*pair](), to[map[string]any]()}},
	{`ARRAY['{"A": 1}'::jsonb]`, []reflect.Type{to[[]pair](), to[[]map[string]any]()}},
	{`'<p><A>1</A></p>'::xml`, []reflect.Type{to[pair]()}},
}

// refused are pairs on which bare pgx fails for a reason of their own.
var refused = []struct {
	expr string
	dest reflect.Type
}{
	{`'a'::text`, to[refusing]()},
	{`n`, to[loop]()},
	{`ARRAY[n, NULL]`, to[[]int]()},
	{`ARRAY[300]`, to[[]int8]()},
	{`ARRAY[1, 2]`, to[[3]int]()},
	{`'{"A": "x"}'::json`, to[pair]()},
	{`ROW(n, 'x')::unregistered`, to[pair]()},
}
