package catalog

import (
	"context"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

func BenchmarkJudge(b *testing.B) {
	a, _ := sqltext.NewAnalyzer(sqltext.Postgres, nil)
	c := New(a, clock.New(), func(err error) { b.Error(err) })
	defer c.Close()
	text := sqltext.NewCache(a).Lookup("SELECT u.id, u.name, count(*) FROM users u JOIN orders o ON o.user_id = u.id WHERE u.id = 7 GROUP BY 1, 2")
	empty := func(_ context.Context, _ string, sending func()) ([][]string, error) {
		sending()
		return nil, nil
	}
	if err := c.Await(b.Context(), text, Conn{Ask: empty, OnlyOne: func() bool { return false }}); err != nil {
		b.Fatal(err)
	}
	b.Run("known text", func(b *testing.B) {
		for b.Loop() {
			c.Judge(text)
		}
	})
	b.Run("new text", func(b *testing.B) {
		for b.Loop() {
			text.Verdict.Store(nil)
			c.Judge(text)
		}
	})
}
