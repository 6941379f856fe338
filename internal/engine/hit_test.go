package engine_test

import (
	"context"
	"database/sql"
	"testing"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func BenchmarkCacheHit(b *testing.B) {
	const untagged = "/* sqlcollapse max-age=1h */ " + byID
	for _, c := range []struct {
		name, read string
		forget     bool
	}{
		{"untagged", untagged, false},
		{"tagged", taggedRead, false},
		{"untagged after a Forget", untagged, true},
		{"tagged after a Forget", taggedRead, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			oneRow := func(context.Context, *fakedb.Call) (*fakedb.Result, error) { return fakedb.Row(int64(1)), nil }
			connector, err := sc.NewConnector((&fakedb.DB{Handle: oneRow}).Connector(), sc.Config{Dialect: sc.DialectPostgres})
			if err != nil {
				b.Fatal(err)
			}
			db := sql.OpenDB(connector)
			defer db.Close()
			var n int64
			read := func() {
				if err := db.QueryRow(c.read, 7).Scan(&n); err != nil {
					b.Fatal(err)
				}
			}
			read()
			if c.forget {
				connector.Forget(bg, c.read, 8)
			}
			b.ReportAllocs()
			for b.Loop() {
				read()
			}
		})
	}
}
