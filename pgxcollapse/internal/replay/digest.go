package replay

import (
	"hash/maphash"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
)

// Digest sums up r's rows, as the server sent them.
func (r *Result) Digest() (d check.Digest) {
	for _, f := range r.fields {
		d.Columns = check.Then(d.Columns, maphash.String(check.Seed, f.Name))
		d.Columns = check.Then(d.Columns, uint64(f.DataTypeOID)<<16|uint64(f.Format))
		d.Floats = d.Floats || f.DataTypeOID == pgtype.Float4OID || f.DataTypeOID == pgtype.Float8OID
	}
	for row, rest, ok := cut(r.data); ok; row, rest, ok = cut(rest) {
		d.AddRow(maphash.Bytes(check.Seed, row))
	}
	return d
}
