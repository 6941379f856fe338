package engine_test

import (
	"context"
	"database/sql"
	"testing"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func BenchmarkCacheHit(b *testing.B) {
	const (
		untagged  = "/* sqlcollapse max-age=1h */ " + byID
		threeTags = "/* sqlcollapse max-age=1h tag=product:$1 tag=products tag=shop */ " + byID
		uuid      = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	)
	for _, c := range []struct {
		name, read string
		forget     bool
		id         any
	}{
		{"untagged", untagged, false, 7},
		{"tagged", taggedRead, false, 7},
		{"three tags", threeTags, false, 7},
		{"untagged string", untagged, false, "blue-shirt"},
		{"three tags string", threeTags, false, "blue-shirt"},
		{"untagged UUID", untagged, false, uuid},
		{"three tags UUID", threeTags, false, uuid},
		{"untagged after a Forget", untagged, true, 7},
		{"tagged after a Forget", taggedRead, true, 7},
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
				if err := db.QueryRow(c.read, c.id).Scan(&n); err != nil {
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
