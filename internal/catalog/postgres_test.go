package catalog

import (
	"context"
	"encoding/hex"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// Otherwise a few functions would fill the catalog, which would then forget all that it knows at each answer.
func TestAFunctionInManySchemasIsKeptOnce(t *testing.T) {
	synctest.Test(t, testAFunctionInManySchemas)
}

func testAFunctionInManySchemas(t *testing.T) {
	a, err := sqltext.NewAnalyzer(sqltext.Postgres, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := New(a, clock.New(), func(err error) { t.Error(err) })
	defer c.Close()
	encode := func(s string) string { return hex.EncodeToString([]byte(s)) }
	ask := func(_ context.Context, _ string, sending func()) (rows [][]string, _ error) {
		sending()
		for i := range 100 {
			body := fmt.Sprintf("SELECT s%d.helper() FROM s%[1]d.t", i)
			rows = append(rows, []string{"function", encode("f"), "", "body", encode(body), ""})
		}
		return rows, nil
	}
	conn := Conn{Ask: ask, OnlyOne: func() bool { return false }, MaxWait: Patience}
	if err := c.Await(t.Context(), sqltext.NewCache(a).Lookup("SELECT f()"), conn); err != nil {
		t.Fatal(err)
	}
	if uses, _ := c.Uses(sqltext.Ref{Kind: sqltext.RefCall, Name: "f"}); len(uses) != 3 {
		t.Errorf("%d uses, want the call, the table, and s.t as a possible call", len(uses))
	}
}
