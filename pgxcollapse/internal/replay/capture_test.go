package replay

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// oneRow has a row with a 7, after which it calls released.
type oneRow struct {
	pgx.Rows
	read     bool
	released func()
}

func (*oneRow) FieldDescriptions() []pgconn.FieldDescription {
	return []pgconn.FieldDescription{{DataTypeOID: pgtype.Int4OID}}
}
func (*oneRow) RawValues() [][]byte           { return [][]byte{[]byte("7")} }
func (*oneRow) CommandTag() pgconn.CommandTag { return pgconn.CommandTag{} }
func (*oneRow) Err() error                    { return nil }
func (*oneRow) Close()                        {}

func (r *oneRow) Next() bool {
	if r.read {
		r.released()
		return false
	}
	r.read = true
	return true
}

func TestAResultHasNoTypesOfTheConnectionsNextUser(t *testing.T) {
	rec := &Recorder{Limits: &Limits{MaxBytes: 1 << 20}, Map: pgtype.NewMap()}
	res, _, _ := rec.Capture(t.Context(), &oneRow{released: func() {
		rec.Map.RegisterType(&pgtype.Type{Name: "int4", OID: pgtype.Int4OID, Codec: pgtype.TextCodec{}})
		rec.Capture(t.Context(), &oneRow{released: func() {}})
	}})
	if got, err := pgx.CollectOneRow(res.Open(t.Context()), pgx.RowTo[any]); got != int32(7) {
		t.Errorf("got %#v, %v, want 7", got, err)
	}
}
