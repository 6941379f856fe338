package load

import (
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service/sqldb"
)

func TestJudge(t *testing.T) {
	written := time.Now()
	showing := func(r request, after time.Duration, version int64) answer {
		at := written.Add(after)
		return answer{r, at, at, service.Page{Issues: []sqldb.Issue{{ID: 7, TenantID: 1, Version: version}}}}
	}
	for name, c := range map[string]struct {
		read           request
		after          time.Duration
		version        int64
		foreign, stale int
	}{
		"fresh":                         {read: request{tenant: 1}, after: time.Millisecond, version: 2},
		"old on the writer's instance":  {read: request{tenant: 1}, after: time.Millisecond, version: 1, stale: 1},
		"old on another, within 1 s":    {read: request{tenant: 1, instance: 1}, after: time.Second, version: 1},
		"old on another, for longer":    {read: request{tenant: 1, instance: 1}, after: 2 * time.Second, version: 1, stale: 1},
		"the row of a different tenant": {read: request{tenant: 2}, version: 2, foreign: 1},
	} {
		v := judge([]answer{showing(request{method: "POST", tenant: 1}, 0, 2), showing(c.read, c.after, c.version)}, nil, asWritten)
		if v.Foreign != c.foreign || v.Stale != c.stale || (v.Example != "") != (c.foreign+c.stale > 0) {
			t.Errorf("%s: got %+v", name, v)
		}
	}
}
