// The race detector pads each number to 16 bytes.

//go:build !race

package sqlrows

import (
	"context"
	"io"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestSizeIsNearTheHeap(t *testing.T) {
	for name, c := range map[string]struct {
		rows int
		make func(i int) row
	}{
		"NULLs":         {30_000, func(int) row { return row{nil, true} }},
		"numbers":       {20_000, func(i int) row { return row{int64(i + 1000), float64(i) + 0.5} }},
		"times":         {20_000, func(i int) row { return row{time.Unix(int64(i), 0)} }},
		"short strings": {20_000, func(i int) row { return row{strings.Repeat("x", 2+i%40)} }},
		"long strings":  {100, func(i int) row { return row{strings.Repeat("x", 500*i)} }},
		"short bytes":   {10_000, func(i int) row { return row{make([]byte, i%shortValue)} }},
		"long bytes":    {100, func(i int) row { return row{make([]byte, 500*i)} }},
	} {
		answer := fakedb.Row(c.make(0)...)
		answer.Sets[0].More = func(_ context.Context, i int) (row, error) {
			if i == c.rows {
				return nil, io.EOF
			}
			return c.make(i), nil
		}
		check := func(how string, make func() *Result) *Result {
			before := heap()
			res := make()
			if ratio := float64(res.Size()) / float64(heap()-before); ratio < 0.8 || ratio > 1.3 {
				t.Errorf("%s, %s: Size is %.2f times the heap", name, how, ratio)
			}
			return res
		}
		res := check("captured", func() *Result { return captured(t, answer) })
		data := encoded(t, res)
		decoded := check("decoded", func() *Result { return must(Decode(data, 0, nil, nil)) })
		runtime.KeepAlive([]any{res, data, decoded})
	}
}
