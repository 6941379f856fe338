package replay

import (
	"hash/maphash"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/check"
)

// Checksum sums up r's rows, as the server sent them.
func (r *Result) Checksum() (sum check.Checksum) {
	for _, f := range r.fields {
		sum.Columns = check.Then(sum.Columns, maphash.String(check.Seed, f.Name))
		sum.Columns = check.Then(sum.Columns, uint64(f.DataTypeOID)<<16|uint64(f.Format))
		sum.Floats = sum.Floats || f.DataTypeOID == pgtype.Float4OID || f.DataTypeOID == pgtype.Float8OID
	}
	for row, rest, ok := cut(r.data); ok; row, rest, ok = cut(rest) {
		sum.AddRow(maphash.Bytes(check.Seed, row))
	}
	return sum
}
