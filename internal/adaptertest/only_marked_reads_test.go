package adaptertest

import (
	"context"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestWhatIsSharedAndWhatIsWarnedOf(t *testing.T) {
	type config = sqlcollapse.Config
	var (
		all      = config{Mode: sqlcollapse.ModeAll}
		matching = config{Match: func(query string) bool { return strings.Contains(query, "slow") }}
		bypassed = sqlcollapse.Bypass(unmarked)
	)
	const (
		mark   = "/* sqlcollapse */ "
		opaque = "SELECT slow_total('secret')"
		insert = "INSERT INTO slow VALUES ('secret') RETURNING id"
	)
	for name, c := range map[string]struct {
		cfg     config
		ctx     context.Context
		query   string
		shared  bool
		warning string
	}{
		"no mark":              {ctx: unmarked, query: slowRead},
		"Allow":                {ctx: allowed, query: slowRead, shared: true},
		"comment":              {ctx: unmarked, query: mark + slowRead, shared: true},
		"line comment":         {ctx: unmarked, query: slowRead + " -- SQLCollapse relaxed", shared: true},
		"comment in a literal": {ctx: unmarked, query: slowRead + " WHERE a = '" + mark + "'"},
		"Match":                {cfg: matching, ctx: unmarked, query: slowRead, shared: true},
		"Match says no":        {cfg: config{Match: func(string) bool { return false }}, ctx: unmarked, query: slowRead},
		"ModeAll":              {cfg: all, ctx: unmarked, query: slowRead, shared: true},
		"ModeOff":              {cfg: config{Mode: sqlcollapse.ModeOff}, ctx: allowed, query: mark + slowRead},
		"ModeObserve":          {cfg: config{Mode: sqlcollapse.ModeObserve}, ctx: allowed, query: mark + slowRead},

		"Bypass in Allow":    {ctx: sqlcollapse.Bypass(allowed), query: slowRead},
		"Allow in Bypass":    {ctx: sqlcollapse.Allow(bypassed), query: slowRead},
		"Bypass and comment": {ctx: bypassed, query: mark + slowRead},
		"Bypass and Match":   {cfg: matching, ctx: bypassed, query: slowRead},
		"Bypass and ModeAll": {cfg: all, ctx: bypassed, query: slowRead},
		"off":                {cfg: all, ctx: allowed, query: "/* sqlcollapse off */" + slowRead},
		"unknown word":       {ctx: allowed, query: "/* sqlcollapse secret */" + slowRead, warning: "unknown word, number 2"},
		"duration, no unit":  {ctx: allowed, query: "/* sqlcollapse max-age=60 */" + slowRead, warning: "max-age needs one duration"},
		"list of tags":       {ctx: allowed, query: "/* sqlcollapse tag=a,b */" + slowRead, warning: "malformed tag= in word number 2"},
		"misspelt name":      {ctx: unmarked, query: "/* sqlcolapse max-age=1m */" + slowRead, warning: "begin with sqlcollapse"},
		"another's comment":  {ctx: allowed, query: "/* tag=checkout max-age=60 */" + slowRead, shared: true},
		"negative duration":  {ctx: sqlcollapse.Allow(unmarked, sqlcollapse.MaxAge(-1)), query: slowRead, warning: "MaxAge"},

		"function and Allow":   {ctx: allowed, query: opaque, warning: "might write: slow_total"},
		"function and Match":   {cfg: matching, ctx: unmarked, query: opaque, warning: "ReadOnlyFuncs"},
		"function and ModeAll": {cfg: all, ctx: unmarked, query: opaque},
		"function and comment": {ctx: unmarked, query: mark + opaque, shared: true},
		"listed function":      {cfg: config{ReadOnlyFuncs: []string{"slow_total"}}, ctx: allowed, query: opaque, shared: true},
		"varying function":     {ctx: unmarked, query: mark + "SELECT random() FROM slow", warning: "connection: random"},
		"lock":                 {ctx: allowed, query: slowRead + " FOR UPDATE", warning: "keyword"},
		"two statements":       {ctx: allowed, query: slowRead + "; DELETE FROM t", warning: "more than one"},
		"open quote":           {ctx: allowed, query: slowRead + " WHERE a = 'secret", warning: "open quote"},

		"write and Allow":   {ctx: allowed, query: insert},
		"write and comment": {ctx: unmarked, query: mark + insert},
		"write and Match":   {cfg: matching, ctx: unmarked, query: insert},
		"write and ModeAll": {cfg: all, ctx: unmarked, query: insert},
		"write in WITH":     {ctx: allowed, query: "WITH new AS (" + insert + ") SELECT id FROM new"},
	} {
		inBubble(t, name, func(t *testing.T) {
			r := setup{}.open(t, c.cfg)
			wait := r.askMany(c.ctx, 3, c.query)
			wantEqual(t, "all three wait", r.connector.Stats().Waiters == 3, c.shared)
			replies := r.finish(wait)
			wantEqual(t, "three executions", runsOf(replies) == 3, !c.shared)
			wantEqual(t, "text sent", replies[0].sql, c.query)
			r.wantWarning(c.warning)
		})
	}
}

func TestExecIsNeverShared(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{Mode: sqlcollapse.ModeAll})
		wait := launch(50, func(int) error { return errOf(r.ExecContext(allowed, "/* sqlcollapse */"+slowRead, 1)) })
		r.gate.Open()
		for _, err := range wait() {
			noError(t, err)
		}
		wantEqual(t, "execs", r.fake.Counts().Execs, 50)
		r.wantWarning("")
	})
}

func TestNormalFormDecidesWhichTextsShare(t *testing.T) {
	const traced = "/*traceparent='00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01'*/"
	for second, shared := range map[string]bool{
		"  SELECT name\n\tFROM slow ;":     true,
		"/* sqlcollapse */ " + slowRead:    true,
		slowRead + " " + traced:            true,
		slowRead + " /* shard=2 */":        false,
		"SELECT NAME FROM slow":            false,
		slowRead + " WHERE name IS NULL  ": false,
	} {
		inBubble(t, second, func(t *testing.T) {
			r := setup{flavor: fakedb.NoValid}.open(t, sqlcollapse.Config{Dialect: sqlcollapse.DialectPostgres})
			replies := r.finish(r.askMany(allowed, 1, second), r.askMany(allowed, 1, slowRead))
			wantEqual(t, "shared", runsOf(replies) == 1, shared)
			wantEqual(t, "text sent", replies[0].sql, second)
		})
	}
}
