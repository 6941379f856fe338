package argkey

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"math/big"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// twoFaced is one thing to pgx and another to the other drivers.
type twoFaced int64

func (twoFaced) Value() (driver.Value, error) { return int64(-1), nil }

func (f twoFaced) Int64Value() (pgtype.Int8, error) {
	return pgtype.Int8{Int64: int64(f), Valid: true}, nil
}

type failing struct{ ID int }

func (failing) Value() (driver.Value, error) { return nil, errors.New("no value") }

func TestPostgresCannotTellTheCopies(t *testing.T) {
	config, err := pgx.ParseConfig(testserver.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterDefaultPgType(document{}, "jsonb")
		return nil
	}))
	defer db.Close()
	ask := func(query string, args []driver.NamedValue) (answer sql.NullString, err error) {
		var values []any
		for _, arg := range args {
			values = append(values, arg.Value)
		}
		err = db.QueryRow(query, values...).Scan(&answer)
		return answer, err
	}

	east := noon.In(time.FixedZone("", 3600))
	values := []any{
		1, "1", []byte("1"), east, time.Second, userID(1), ptr(1.5), []int{1, 2}, []any{1, nil}, []string{},
		netip.MustParsePrefix("192.0.2.0/24"), uuid{1}, (*uuid)(nil), []uuid{{1}}, dec(15, -1), []decimal{dec(-15, -1)},
		intArray{1, 2}, intArray(nil), &intArray{}, (*optional)(nil), twoFaced(1), zeronull.Int8(0), zeronull.Text("1"),
		returning("{{1,2},{3,4}}"), returning("2024-05-06 12:00:00.9999999+01"), returning(`\x01`), returning("1"),
		returning([]byte(`{"a": 1}`)), returning([]byte(nil)), returning(1.5), returning(true),
		sql.NullString{}, sql.NullInt32{Int32: 1, Valid: true}, sql.NullTime{Time: east, Valid: true},
		sql.Null[string]{V: "1", Valid: true}, []sql.NullInt64{{}, {Int64: 1, Valid: true}},
		pgtype.Text{String: "1", Valid: true}, &pgtype.Int4{Int32: 1, Valid: true}, (*pgtype.Int4)(nil),
		pgtype.Float8{Float64: 1.5, Valid: true}, pgtype.Numeric{Int: big.NewInt(150), Exp: -1, Valid: true},
		pgtype.Timestamp{Time: east, Valid: true}, pgtype.Date{InfinityModifier: pgtype.Infinity, Valid: true},
		pgtype.Interval{Months: 1, Microseconds: 1, Valid: true}, pgtype.UUID{Bytes: uuid{1}, Valid: true},
		pgtype.FlatArray[int]{1}, pgtype.Range[int64]{Lower: 1, LowerType: pgtype.Inclusive, UpperType: pgtype.Unbounded, Valid: true},
		document{"a": "b"}, profile{Name: ptr("a")}, failing{1}, returning(uint64(1)), returning([]int{1}),
	}
	types := []string{
		"text", "bytea", "bool", "int8", "float8", "numeric", "date", "timestamp", "timestamptz", "interval",
		"uuid", "inet", "jsonb", "int8[]", "numeric[]", "uuid[]", "int8range",
	}
	for _, v := range values {
		_, fails := v.(failing)
		worked := false
		for _, typ := range types {
			for _, call := range []struct {
				param string
				args  []any
			}{
				{"$1", []any{v}},
				{"$1", []any{pgx.QueryExecModeExec, v}},
				{"@v", []any{pgx.QueryExecModeSimpleProtocol, pgx.NamedArgs{"v": v}}},
			} {
				query := "SELECT (" + call.param + "::" + typ + ")::text"
				args := positional(call.args...)
				want, wantErr := ask(query, args)
				if _, refused := Append(nil, args); refused == "" {
					args = Copy(args)
				}
				got, err := ask(query, args)
				if got != want || (err == nil) != (wantErr == nil) || fails && err.Error() != wantErr.Error() {
					t.Errorf("%s with %#v:\n got %v, %v\nwant %v, %v", query, call.args, got, err, want, wantErr)
				}
				worked = worked || err == nil
			}
		}
		if worked == fails {
			t.Errorf("%#v: some query worked: %v", v, worked)
		}
	}
}
