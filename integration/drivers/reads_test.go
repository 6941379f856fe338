package drivers_test

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/lib/pq"
	"github.com/shopspring/decimal"

	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// The reads that TestSameAnswersAsBare compares.

var (
	someTime    = time.Date(2024, 2, 29, 23, 59, 58, 123456000, time.FixedZone("", 5*3600+1800))
	someUUID    = uuid.MustParse("6f1c2a34-9b7d-4e10-8a55-0123456789ab")
	someDecimal = decimal.RequireFromString("12345678901234567890.0100")
)

type (
	status       string
	brokenValuer struct{}
)

func (brokenValuer) Value() (driver.Value, error) { return nil, errors.New("no value today") }

var postgresSchema = []string{
	"CREATE TYPE mood AS ENUM ('sad', 'glad')",
	"CREATE TYPE pair AS (n int, s text)",
	"CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
}

var postgresValues = map[string][]string{
	"bool":          {"true", "false"},
	"int2":          {"-32768", "7"},
	"int4":          {"2147483647", "0"},
	"int8":          {"-9223372036854775808"},
	"oid":           {"4294967295"},
	"float4":        {"0.1", "-0", "NaN"},
	"float8":        {"1e-300", "-Infinity"},
	"numeric(30,4)": {"12345678901234567890.01", "NaN"},
	"money":         {"12.34"},
	"text":          {"", "zażółć 🙂"},
	"varchar(5)":    {"abc"},
	"char(5)":       {"ab"},
	"name":          {"pg"},
	"bytea":         {"", `\x00ff10`, `\x01`},
	"date":          {"2024-02-29", "infinity"},
	"time(3)":       {"23:59:59.123"},
	"timetz":        {"01:02:03+05:30"},
	"timestamp":     {"1999-12-31 23:59:59.999999", "-infinity"},
	"timestamptz":   {"2024-02-29 12:00:00+05:30", "0044-03-15 00:00:00+00 BC"},
	"interval":      {"1 year 2 days 03:04:05"},
	"uuid":          {someUUID.String()},
	"json":          {`{"b": 1,  "a": [1.0]}`, "null", "[1, 2]"},
	"jsonb":         {`{"n": 9007199254740993}`},
	"xml":           {"<a>b</a>"},
	"inet":          {"192.0.2.1/24", "2001:db8::1"},
	"cidr":          {"192.0.2.0/24"},
	"macaddr":       {"00:00:5e:00:53:01"},
	"bit(3)":        {"101"},
	"varbit":        {"", "10"},
	"point":         {"(1.5,-2)"},
	"tsvector":      {"cat:1 dog:2"},
	"int4range":     {"[1,5)", "empty"},
	"int4[]":        {"{1,2,3}", "{}", "{1,NULL}", "{{1,2},{3,4}}"},
	"text[]":        {`{a,"b c",""}`},
	"mood":          {"glad"},
	"mood[]":        {"{sad,glad}"},
	"pair":          {"(1,one)"},
	"positive":      {"5"},
}

// postgresTypeReads has a read for each type, with a row for each value and one for NULL.
func postgresTypeReads(e engine) (reads []read) {
	for name, values := range postgresValues {
		query := fmt.Sprintf("VALUES (NULL::%s)", name)
		for _, v := range values {
			query += fmt.Sprintf(", ('%s'::%s)", v, name)
		}
		r := ok(query)
		// Where pgx does the scanning, it decodes an array or a row of an unregistered type by rules that a replay cannot see.
		r.byRows = e.driver == "pgx" && sqlrows.Flavor == "scan" && (name == "pair" || name == "mood[]")
		r.alone = r.byRows
		reads = append(reads, r)
	}
	return reads
}

func postgresReads(e engine) []read {
	return slices.Concat(postgresTypeReads(e), []read{
		ok("SELECT 1 AS a, 'x' AS a, NULL"),
		ok("SELECT 1 AS none WHERE false"),
		ok("SELECT FROM generate_series(1, 2)"),
		ok("SELECT decode(repeat(md5(n::text), 9), 'hex') FROM generate_series(1, 40) n"),
		fails("SELECT FROM WHERE"),
		fails("SELECT * FROM missing"),
		fails("SELECT 6 / (3 - n) FROM generate_series(1, 5) n"),
		fails("SELECT $1::int, $2::int", 1),
		fails("SELECT $1::int", "not a number"),
		fails("SELECT $1::int", make(chan int)).unshared(),
		fails("SELECT $1::int", brokenValuer{}).unshared(),

		ok("SELECT $1::int8, $2::float8, $3::bool, $4::text, $5::text", int8(-1), float32(0.1), true, status("new"), nil),
		ok("SELECT $1::bytea, $2::bytea, $3::bytea", []byte{0, 255}, []byte{}, []byte(nil)),
		ok("SELECT $1::int, $2::text, $3::timestamptz", new(7), (*string)(nil), &someTime),
		ok("SELECT $1::timestamptz, $2::timestamp, $3::date", someTime, someTime, someTime),
		ok("SELECT $1::uuid, $2::uuid, $3::uuid", someUUID, &someUUID, uuid.NullUUID{}),
		ok("SELECT $1::numeric, $2::numeric, $3::numeric", someDecimal, &someDecimal, (*decimal.Decimal)(nil)),
		ok("SELECT $1::text, $2::int, $3::timestamptz", sql.NullString{}, sql.Null[int]{V: 3, Valid: true}, sql.NullTime{Time: someTime, Valid: true}),
		ok("SELECT $1::int[], $2::text[], $3::int[]", pq.Array([]int64{1, 2}), pq.Array([]string{"a,b", ""}), pq.Array([]int64(nil))),
		ok("SELECT $1::uuid[]", pq.Array([]uuid.UUID{someUUID})),
		ok("SELECT $1::int[], $2::text[], $3::int[]", []int{1, 2}, []string{"a", "b c"}, []int32{}),
		ok("SELECT $1::jsonb", json.RawMessage(`{"a": 1}`)),
		ok("SELECT $1::int", sql.Named("n", 4)),
	})
}

var pgxReads = []read{
	ok("SELECT $1::interval, $2::inet", 90*time.Minute, netip.MustParseAddr("192.0.2.1")),
	ok("SELECT $1::uuid[], $2::int[]", []uuid.UUID{someUUID}, []*int{new(1), nil}),
	ok("SELECT $1::text, $2::int8, $3::uuid", pgtype.Text{String: "a", Valid: true}, pgtype.Int8{}, pgtype.UUID{Bytes: someUUID, Valid: true}),
	ok("SELECT $1::jsonb", map[string]any{"a": []int{1}}).unshared(),
	ok("SELECT @id::uuid, @n::int, @n::int + 1", pgx.NamedArgs{"id": someUUID, "n": 4}).onlyDirect(),
	fails("SELECT @n::int", pgx.StrictNamedArgs{"m": 4}).onlyDirect(),
	ok("SELECT $1::int", pgx.QueryExecModeSimpleProtocol, 4).onlyDirect(),
}

var pqReads = []read{
	ok("SELECT $1::numeric", uint64(math.MaxUint64)),
	ok("SELECT 1 AS a; SELECT 'b' AS b, 2.5").onlyDirect().unshared(),
}

// There are no zero dates: the driver lends those from a global, which a scribbler would spoil.
var mysqlSchema = []string{
	`CREATE TABLE kinds (
		id int PRIMARY KEY, ti tinyint, bo bool, si smallint unsigned, bi bigint, bu bigint unsigned, f float, d double,
		de decimal(30, 4), bt bit(9), ch char(5), vc varchar(20) NOT NULL, tx text, bn binary(3), bl blob,
		da date, dt datetime(6), ts timestamp NULL, tm time(3), yr year, en enum('sad', 'glad'), st set('a', 'b'), js json)`,
	`INSERT INTO kinds VALUES
		(1, -128, true, 65535, -9223372036854775808, 18446744073709551615, 1.2345678, 1e-300, 12345678901234567890.01, b'100000001',
		 'ab', 'zażółć 🙂', 'long', x'00ff', x'00ff10', '2024-02-29', '1999-12-31 23:59:59.999999', '2024-01-01 00:00:00',
		 '-838:59:59', 2024, 'glad', 'a,b', '{"a": 1}'),
		(2, 0, false, 0, 0, 0, 0, 0, 0, 0, '', '', '', '', '', '1000-01-01', '9999-12-31', NULL, 1, 0, 'sad', '', 'null')`,
	"INSERT INTO kinds (id, vc) VALUES (3, 'all else is NULL')",
	"CREATE PROCEDURE two_sets() BEGIN SELECT 1 AS a; SELECT 'b' AS b, 2.5; END",
}

var mysqlReads = []read{
	ok("SELECT * FROM kinds ORDER BY id"),
	ok("SELECT f, d, bu, dt, bl FROM kinds WHERE id < ? ORDER BY id", 4),
	ok("SELECT 1  +  1, NULL, count( * ) FROM kinds"),
	ok("SELECT id FROM kinds WHERE false"),
	ok("CALL two_sets()").unshared(),
	fails("SELECT FROM WHERE"),
	fails("SELECT * FROM missing WHERE id = ?", 1),
	fails("SELECT id, (SELECT id FROM kinds b WHERE b.id <= a.id) FROM kinds a ORDER BY id"),
	fails("SELECT ?, ?", 1),
	fails("SELECT ?", sql.Named("n", 4)),
	fails("SELECT ?", []int{1}),
	fails("SELECT ?", brokenValuer{}).unshared(),

	ok("SELECT ?, ?, ?, ?, ?, ?", int8(-1), uint64(math.MaxUint64), float32(0.1), true, status("new"), nil),
	ok("SELECT ?, ?, ?, ?", []byte{0, 255}, []byte{}, []byte(nil), json.RawMessage(`{"a": 1}`)),
	ok("SELECT ?, ?, ?, ?", new(7), (*string)(nil), someTime, &someTime),
	ok("SELECT ?, ?, ?, ?", someUUID, someDecimal, (*decimal.Decimal)(nil), sql.Null[uint64]{V: 3, Valid: true}),
}

var sqliteSchema = []string{
	"CREATE TABLE kinds (id INTEGER PRIMARY KEY, i INT, r REAL, t TEXT NOT NULL, b BLOB, n DECIMAL(10, 2), f BOOLEAN, d DATE, ts TIMESTAMP, untyped)",
	`INSERT INTO kinds VALUES
		(1, -9223372036854775808, 1e-300, 'zażółć 🙂', x'00ff10', 1.25, true, '2024-02-29', '2024-02-29 12:00:00.5+05:30', 1),
		(2, 'not a number', 0, '', x'', 2, false, 'not a date', 1700000000, 'text'),
		(3, NULL, NULL, 'a' || char(0) || 'b', NULL, NULL, NULL, NULL, NULL, x'01')`,
}

var sqliteReads = []read{
	ok("SELECT * FROM kinds ORDER BY id"),
	ok("SELECT untyped, b FROM kinds ORDER BY id DESC"),
	ok("SELECT 1  +  1, NULL, count( * ) FROM kinds"),
	ok("SELECT id, t FROM kinds WHERE false"),
	ok("SELECT 1; SELECT 2").unshared(),
	fails("SELECT FROM WHERE"),
	fails("SELECT * FROM missing"),
	fails("SELECT abs(i) FROM kinds ORDER BY id DESC"),
	fails("SELECT ?, ?", 1),
	fails("SELECT ?", []int{1}),
	fails("SELECT ?", uint64(math.MaxUint64)),
	fails("SELECT ?", brokenValuer{}).unshared(),

	ok("SELECT ?, ?, ?, ?, ?", int8(-1), float32(0.1), true, status("new"), nil),
	ok("SELECT ?, ?, ?", []byte{0, 255}, []byte{}, []byte(nil)),
	ok("SELECT ?, ?, ?, ?", new(7), (*string)(nil), someTime, &someTime),
	ok("SELECT ?, ?, ?", someUUID, someDecimal, sql.NullString{}),
	ok("SELECT :a, @b, $c", sql.Named("c", 3), sql.Named("a", "one"), sql.Named("b", someUUID)),
}
