package replay

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

func FuzzDecode(f *testing.F) {
	res := newResult(&Limits{MaxBytes: 1 << 20}, []pgconn.FieldDescription{
		{Name: "a", DataTypeOID: pgtype.TextOID},
		{Name: "b", DataTypeOID: pgtype.RecordOID, Format: pgtype.BinaryFormatCode},
	})
	res.add([][]byte{[]byte("x"), {0, 0, 0, 1, 0, 0, 0, pgtype.BoolOID, 0, 0, 0, 1, 1}})
	res.add([][]byte{{}, nil})
	whole, _ := res.Encode()
	if _, err := (&Recorder{Limits: res.limits, Map: pgtype.NewMap()}).Decode(whole); err != nil {
		f.Fatal(err)
	}
	for i := range whole {
		f.Add(whole[:i+1])
		f.Add(append(append(whole[:i:i], whole[i]^0x81), whole[i+1:]...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		rec := Recorder{Limits: &Limits{MaxBytes: 1 << 20}, Map: pgtype.NewMap()}
		if res, err := rec.Decode(data); err == nil {
			if again, _ := res.Encode(); string(again) != string(data) {
				t.Errorf("%q decodes to what encodes as %q", data, again)
			}
			for rows := res.Open(t.Context()); rows.Next(); {
				if len(rows.RawValues()) != len(rows.FieldDescriptions()) {
					t.Error("a row does not fit its columns")
				}
			}
		}
		if used := rec.Limits.Budget.Used(); used != 0 {
			t.Errorf("%d bytes are still charged", used)
		}
	})
}
