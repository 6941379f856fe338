package pgxcollapse_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

// samples has values of each type, with its extremes. The test adds NULL, and an array of them all.
var samples = map[string][]string{
	"bool": {"t", "f"}, "bytea": {`\x00ff`, ""}, `"char"`: {"a"}, "name": {"n"}, "text": {"", "é\n"}, "varchar": {"v"}, "char(3)": {"a"},
	"int2": {"-32768"}, "int4": {"2147483647"}, "int8": {"-9223372036854775808"}, "oid": {"4294967295"},
	"xid": {"7"}, "cid": {"7"}, "xid8": {"18446744073709551615"}, "tid": {"(4294967295,65535)"},
	"float4": {"1e-45", "NaN"}, "float8": {"-0", "-Infinity", "1.7976931348623157e308"},
	"numeric": {"NaN", "Infinity", "-123456789012345678901234567890.000000000000000000001"}, "money": {"1.25"},
	"json": {`{"a": [1, null]}`, "null"}, "jsonb": {"12345678901234567890", `"s"`}, "jsonpath": {"$.a"}, "xml": {"<a>b</a>"},
	"date": {"infinity", "4713-01-01 BC"}, "time": {"24:00:00"}, "timetz": {"01:02:03+04"}, "interval": {"-178000000 years 1 microsecond"},
	"timestamp": {"-infinity", "294276-12-31 23:59:59.999999"}, "timestamptz": {"2024-07-06 12:00+02"},
	"uuid": {"ffffffff-0000-0000-0000-000000000001"}, "bit(3)": {"101"}, "varbit": {"", "111111111"},
	"inet": {"::1", "10.0.0.1/8"}, "cidr": {"10.0.0.0/8"}, "macaddr": {"08:00:2b:01:02:03"}, "macaddr8": {"08:00:2b:01:02:03:04:05"},
	"point": {"(1,2)"}, "lseg": {"[(1,2),(3,4)]"}, "path": {"[(1,2),(3,4)]"}, "box": {"(3,4),(1,2)"}, "polygon": {"((1,2),(3,4),(5,0))"},
	"line": {"{1,2,3}"}, "circle": {"<(1,2),3>"}, "tsvector": {"a:1 b"}, "aclitem": {},
	"int4range": {"empty", "[1,)"}, "int8range": {"(,)"}, "numrange": {"[1.5,2]"}, "daterange": {"[2024-01-01,infinity)"},
	"tsrange": {"[2024-01-01,)"}, "tstzrange": {"(,2024-01-01Z]"},
	"int4multirange": {"{}", "{[1,2),[4,)}"}, "int8multirange": {"{(,)}"}, "nummultirange": {"{[1.5,2]}"},
	"datemultirange": {"{[2024-01-01,)}"}, "tsmultirange": {"{[2024-01-01,)}"}, "tstzmultirange": {"{(,2024-01-01Z]}"},
	"mood": {"sad"}, "pair": {"(1,sad)", "(,)"}, "positive": {"1"}, "unregistered": {"x"},
}

var expressions = []string{
	"ROW(1, 'sad'::mood, ROW(timestamptz '2024-07-06 12:00Z', NULL::text))", "ARRAY[ROW(1, '(2,sad)'::pair), NULL]",
	"'[0:1][2:3]={{1,2},{3,NULL}}'::int[]", "'{}'::text[]",
}

type pair struct {
	N    *int
	Mood *string
}

// The first destinations take a NULL of any type.
const nullable = 3

var destinations = []any{
	new(any), new(string), sql.NullString{}, "", []byte{}, 0, 0.0, false, time.Time{}, time.Duration(0), pgtype.UUID{}, netip.Prefix{},
	pgtype.Numeric{}, pgtype.Range[pgtype.Int8]{}, pgtype.UndecodedBytes{}, map[string]any{}, pair{}, big.Int{},
	[]any{}, []*string{}, []*time.Time{}, [][]*int32{}, []*pair{},
}

const userTypes = `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (n int, mood mood);
	CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TYPE unregistered AS ENUM ('x')`

var tokyo = time.FixedZone("Tokyo", 9*60*60)

// withTypes registers the user's types, and changes how three of pgx's own are scanned.
func withTypes(c *pgxpool.Config) {
	c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		m := conn.TypeMap()
		for _, name := range []string{"mood", "_mood", "pair", "_pair", "positive", "_positive"} {
			typ, err := conn.LoadType(ctx, name)
			if err != nil {
				return err
			}
			m.RegisterType(typ)
		}
		setZone(m, tokyo)
		m.RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.JSONBCodec{
			Marshal: json.Marshal,
			Unmarshal: func(data []byte, v any) error {
				d := json.NewDecoder(bytes.NewReader(data))
				d.UseNumber()
				return d.Decode(v)
			},
		}})
		m.TryWrapScanPlanFuncs = append([]pgtype.TryWrapScanPlanFunc{intoBigInt}, m.TryWrapScanPlanFuncs...)
		return nil
	}
}

func setZone(m *pgtype.Map, zone *time.Location) {
	m.RegisterType(&pgtype.Type{Name: "timestamptz", OID: pgtype.TimestamptzOID, Codec: &pgtype.TimestamptzCodec{ScanLocation: zone}})
}

func intoBigInt(target any) (pgtype.WrappedScanPlanNextSetter, any, bool) {
	_, ok := target.(*big.Int)
	return new(bigIntPlan), new(int64), ok
}

type bigIntPlan struct{ next pgtype.ScanPlan }

func (p *bigIntPlan) SetNext(next pgtype.ScanPlan) { p.next = next }

func (p *bigIntPlan) Scan(src []byte, target any) error {
	var n int64
	defer func() { target.(*big.Int).SetInt64(n) }()
	return p.next.Scan(src, &n)
}

// show prints what is behind pointers, and tells nil from empty and one zone from another.
func show(v any) string {
	encoded, _ := json.Marshal(v) // what it cannot print, the rest does
	if t, ok := v.(*time.Time); ok {
		return t.String()
	} else if encoded != nil {
		return fmt.Sprintf("%T %s", v, encoded)
	}
	return fmt.Sprintf("%T", v)
}

// transcript returns all that can be seen of a query's rows, short of scanning them.
func transcript(rows pgx.Rows, err error) string {
	var b strings.Builder
	if fmt.Fprintln(&b, err); err != nil {
		return b.String()
	}
	for rows.Next() {
		fmt.Fprintf(&b, "%v %#v", rows.FieldDescriptions(), append([][]byte{}, rows.RawValues()...))
		values, err := rows.Values()
		for _, v := range values {
			fmt.Fprint(&b, " ", show(v))
		}
		fmt.Fprintln(&b, err)
	}
	_, closed := rows.Values()
	fmt.Fprintln(&b, rows.Err(), rows.CommandTag(), closed, rows.Next())
	return b.String()
}

func scanned(scan func(...any) error, like any) (s string) {
	defer func() {
		if recover() != nil { // pgx does on a few mismatches
			s = "panic"
		}
	}()
	dest := reflect.New(reflect.TypeOf(like)).Interface()
	if _, ok := like.(*any); ok {
		dest = new(any)
	}
	if scan(dest) != nil {
		return "error"
	}
	return show(dest)
}

// scanning tries each destination on the row of live rows, with their connection's types.
type scanning struct {
	pgx.Rows
	like       []any
	scanned    []string
	oid        uint32
	registered bool
}

func (s *scanning) Next() bool {
	if !s.Rows.Next() {
		return false
	}
	m := s.Conn().TypeMap()
	s.oid = s.FieldDescriptions()[0].DataTypeOID
	_, s.registered = m.TypeForOID(s.oid)
	for _, like := range s.like {
		s.scanned = append(s.scanned, scanned(func(dest ...any) error {
			return pgx.ScanRow(m, s.FieldDescriptions(), s.RawValues(), dest...)
		}, like))
	}
	return true
}

func kept(ctx context.Context) context.Context {
	return sqlcollapse.Allow(ctx, sqlcollapse.MaxAge(time.Hour))
}

func TestReplayAsPgxpool(t *testing.T) {
	d, ctx := newDatabase(t), kept(t.Context())
	d.exec(t, userTypes)
	all := expressions
	for typ, values := range samples {
		elements := []string{"NULL::" + typ}
		for _, v := range values {
			elements = append(elements, "'"+v+"'::"+typ)
		}
		all = append(append(all, elements...), "ARRAY["+strings.Join(elements, ", ")+"]")
	}
	seen := map[uint32]bool{}
	for _, mode := range execModes {
		server, plain := new(fakefleet.Server), bare(t, d.dsn, 1, inMode(mode), withTypes)
		here := wrap(t, bare(t, d.dsn, 1, inMode(mode), withTypes), sqlcollapse.Config{Fleet: server.Member()})
		there := wrap(t, bare(t, d.dsn, 1, inMode(mode), withTypes), sqlcollapse.Config{Fleet: server.Member()})
		tested := 0
		for _, expression := range all {
			dests := destinations
			if strings.HasPrefix(expression, "NULL") || expression == "ARRAY[NULL::aclitem]" {
				dests = dests[:nullable] // for any other, pgx tries its types in the order of a map
			}
			if mode != pgx.QueryExecModeCacheStatement && mode != pgx.QueryExecModeExec { // these two have all the formats
				if dests = dests[:1]; !strings.HasPrefix(expression, "ARRAY") {
					continue
				}
			}
			query, before := "SELECT "+expression+" AS v", here.Stats().Cached
			rows, err := plain.Query(ctx, query)
			check(t, err)
			live := &scanning{Rows: rows, like: dests}
			wanted := transcript(live, nil)
			seen[live.oid], tested = true, tested+1
			for _, p := range []querier{here, there} {
				want(t, query, transcript(p.Query(ctx, query)), wanted)
				for i, like := range dests {
					want(t, query, scanned(p.QueryRow(ctx, query).Scan, like), live.scanned[i])
				}
			}
			if replays := here.Stats().Cached - before; live.registered && replays != int64(len(dests)) {
				t.Errorf("%s, %v: %d of %d reads were replays", query, mode, replays, len(dests))
			}
		}
		want(t, "results from the fleet", there.Stats().FleetResults > int64(tested*8/10), true)
	}
	builtIn := pgtype.NewMap()
	for oid := range uint32(10000) {
		if typ, ok := builtIn.TypeForOID(oid); ok && !seen[oid] && oid != pgtype.UnknownOID &&
			d.count(t, fmt.Sprint("SELECT count(*) FROM pg_type WHERE oid = ", oid)) > 0 { // pgx may be newer than the server
			t.Errorf("no sample of type %s", typ.Name)
		}
	}
}

type user struct {
	ID   int
	Name string
}

type selfScanning struct{ values []any }

func (s *selfScanning) ScanRow(rows pgx.Rows) (err error) {
	s.values, err = rows.Values()
	return err
}

func TestWaysToReadAsPgxpool(t *testing.T) {
	d, ctx := newDatabase(t), kept(t.Context())
	const users, failing = "SELECT * FROM users WHERE id >= $1 ORDER BY id", "SELECT 1 / (3 - i) FROM generate_series(1, 5) i"
	query := func(db querier, sql string, args ...any) pgx.Rows {
		rows, _ := db.Query(ctx, sql, args...)
		return rows
	}
	plain := bare(t, d.dsn, 1)
	for _, limit := range []int64{0, 1, 450} { // stored, streamed, and first the one and then the other
		p := wrap(t, bare(t, d.dsn, 1), sqlcollapse.Config{MaxResultBytes: limit})
		for name, read := range map[string]func(db querier) string{
			"by name": func(db querier) string {
				return fmt.Sprint(pgx.CollectRows(query(db, users, 1), pgx.RowToStructByName[user]))
			},
			"to a map": func(db querier) string {
				return fmt.Sprint(pgx.CollectExactlyOneRow(query(db, users, 2), pgx.RowToMap))
			},
			"many":       func(db querier) string { return transcript(db.Query(ctx, "SELECT generate_series(1, 99)")) },
			"no rows":    func(db querier) string { return fmt.Sprint(db.QueryRow(ctx, users, 3).Scan() == pgx.ErrNoRows) },
			"no columns": func(db querier) string { return transcript(db.Query(ctx, "SELECT FROM users")) },
			"named": func(db querier) string {
				return transcript(db.Query(ctx, "SELECT @a::int, @a + 1", pgx.NamedArgs{"a": 1}))
			},
			"modes": func(db querier) (s string) {
				for _, mode := range execModes {
					s += transcript(db.Query(ctx, users, mode, 1))
				}
				return s + transcript(db.Query(ctx, users, pgx.QueryResultFormats{0}, 1))
			},
			"an error after rows":  func(db querier) string { return transcript(db.Query(ctx, failing)) + text(db.QueryRow(ctx, failing)) },
			"an error before":      func(db querier) string { return describe(query(db, "SELECT nothing").Err()) },
			"too few destinations": func(db querier) string { return text(db.QueryRow(ctx, users, 1)) },
			"the driver's own bytes": func(db querier) string {
				return fmt.Sprint(db.QueryRow(ctx, users, 1).Scan(nil, new(pgtype.DriverBytes)))
			},
			"a bad destination": func(db querier) string {
				err := db.QueryRow(ctx, users, 1).Scan(nil, new(int))
				return fmt.Sprint(err, errors.As(err, new(pgx.ScanArgError)))
			},
			"before Next": func(db querier) string {
				rows := query(db, users, 1)
				return fmt.Sprint(rows.CommandTag(), rows.Scan(nil, nil), rows.Next(), rows.Err())
			},
			"a RowScanner": func(db querier) string {
				var s selfScanning
				return fmt.Sprint(db.QueryRow(ctx, users, 1).Scan(&s), s)
			},
		} {
			wanted := read(plain)
			for range 2 {
				want(t, fmt.Sprint(name, ", limit ", limit), read(p), wanted)
			}
		}
	}
}

func TestAResultKeepsTheTypesThatItWasReadWith(t *testing.T) {
	d, server := newDatabase(t), new(fakefleet.Server)
	zones := beforeAcquire(func(ctx context.Context, c *pgx.Conn) error {
		name, _ := ctx.Value(tenantKey{}).(string)
		setZone(c.TypeMap(), time.FixedZone(name, 0))
		return nil
	})
	for range 2 {
		p := wrap(t, bare(t, d.dsn, 1, zones), sqlcollapse.Config{Fleet: server.Member()})
		for _, zone := range []string{"a", "b", "a", "b"} {
			var got time.Time
			check(t, p.QueryRow(kept(asTenant(t.Context(), zone)), "SELECT timestamptz '2024-07-06 12:00Z' WHERE counted()").Scan(&got))
			want(t, "zone", got.Location().String(), zone)
		}
	}
	want(t, "executions", d.executions(t), 2)
}

func TestAProcessWithoutTheTypesExecutesForItself(t *testing.T) {
	d, server, ctx := newDatabase(t), new(fakefleet.Server), kept(t.Context())
	d.exec(t, userTypes)
	const query = "SELECT '(1,sad)'::pair"
	transcript(wrap(t, bare(t, d.dsn, 1, withTypes), sqlcollapse.Config{Fleet: server.Member()}).Query(ctx, query))
	want(t, "answer", text(wrap(t, bare(t, d.dsn, 1), sqlcollapse.Config{Fleet: server.Member()}).QueryRow(ctx, query)), "(1,sad)")
}

func TestReadersCannotDisturbEachOther(t *testing.T) {
	d := newDatabase(t)
	d.exec(t, userTypes)
	p, open := wrap(t, bare(t, d.dsn, 1, withTypes), sqlcollapse.Config{}), d.shut(t)
	const query = `/* sqlcollapse */ SELECT 'abc'::bytea AS b, m, ARRAY[m], ROW(1, m)::pair, '{"a": 1}'::jsonb
		FROM (VALUES ('sad'::mood), ('glad')) v (m) WHERE (SELECT counted() AND gate(1))`
	var readers sync.WaitGroup
	for range 1000 {
		readers.Go(func() {
			rows, _ := p.Query(t.Context(), query)
			for _, wanted := range []string{"sad", "glad"} {
				var (
					blob   pgtype.DriverBytes
					mood   any
					moods  []any
					both   []any
					object map[string]any
				)
				if !rows.Next() || rows.Scan(&blob, &mood, &moods, pgtype.CompositeFields{nil, new(any)}, &object) != nil {
					t.Error(rows.Err())
					return
				}
				both, _ = rows.Values()
				want(t, "row", fmt.Sprintf("%s %s %v %v %v", blob, mood, moods, object, both[3]),
					fmt.Sprintf("abc %s [%[1]s] map[a:1] map[mood:%[1]s n:1]", wanted))
				clear(blob)
				clear(object)
				for _, cell := range rows.RawValues() {
					clear(cell)
				}
			}
			want(t, "column", rows.FieldDescriptions()[0].Name, "b")
			clear(rows.FieldDescriptions())
			rows.Close()
		})
	}
	await(t, "waiters", 1000, func() int { return p.Stats().Waiters })
	open()
	readers.Wait()
	want(t, "executions", d.executions(t), 1)
}
