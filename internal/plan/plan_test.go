package plan_test

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

//go:embed testdata/plans.txt
var plansText string

type planCase struct{ sql, want string }

func planCases() (cases []planCase) {
	for line := range strings.Lines(plansText) {
		switch text := strings.TrimSpace(line); {
		case text == "", text[0] == '#':
		case line[0] == '\t':
			cases[len(cases)-1].want = text
		default:
			cases = append(cases, planCase{sql: text})
		}
	}
	return cases
}

func (c planCase) accepts(p *plan.Plan) bool {
	sorted := func(s string) []string { return slices.Sorted(strings.SplitSeq(s, "; ")) }
	wants, isRefusal := strings.CutPrefix(c.want, "!")
	for want := range strings.SplitSeq(wants, "|") {
		want = strings.TrimSpace(want)
		if isRefusal && strings.Contains(p.NotCached, want) || !isRefusal && slices.Equal(sorted(p.DependsOn), sorted(want)) {
			return true
		}
	}
	return false
}

func TestPlans(t *testing.T) {
	t.Parallel()
	r := newRig(t, schema)
	for _, c := range planCases() {
		if p := r.explain(t, c.sql); !c.accepts(p) {
			t.Errorf("%s\n got %s%s\nwant %s", c.sql, p.NotCached, p.DependsOn, c.want)
		}
	}
}

const smallSchema = `
	CREATE TABLE users (id int PRIMARY KEY, name text);
	CREATE TABLE feeds (id int PRIMARY KEY, owner int);
	CREATE VIEW owned AS SELECT f.id FROM feeds f LEFT JOIN users u ON u.id = f.owner;
	CREATE TABLE parts (id int) PARTITION BY LIST (id);
	CREATE TABLE middle PARTITION OF parts DEFAULT PARTITION BY LIST (id);
	CREATE TABLE leaf PARTITION OF middle DEFAULT;
	CREATE TABLE no_parts (id int) PARTITION BY LIST (id);
	CREATE UNLOGGED TABLE scratch (id int);
	CREATE SCHEMA first;
	CREATE PUBLICATION sqlcollapse FOR ALL TABLES`

func TestObjectsHaveWhatThePlanLeavesOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallSchema)
	r.setup = "SET LOCAL search_path = first, public"
	namesOf := func(ids []uint32, kind string) string {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
		return r.value(t, fmt.Sprintf("SELECT string_agg(o::text, ' ' ORDER BY o::text) FROM unnest('{%s}'::%s[]) o", list, kind))
	}
	for table, want := range map[string]string{
		"owned": "feeds owned users", "no_parts": "no_parts", "leaf": "leaf middle parts", "users WHERE false": "users", "scratch": "scratch",
	} {
		var objects changes.Objects
		req := request("SELECT * FROM " + table)
		req.Watched = func(o changes.Objects) bool {
			objects = o
			return false
		}
		r.inTx(t, func(ask plan.Ask) {
			if p, err := plan.Explain(t.Context(), ask, req); !errors.Is(err, plan.ErrNotWatched) {
				t.Errorf("%s, while it is not watched: got %+v, %v", table, p, err)
			}
		})
		if got := namesOf(objects.Relations, "regclass"); got != want {
			t.Errorf("%s: got %s, want %s", table, got, want)
		}
		if got := namesOf(objects.Schemas, "regnamespace"); got != "first public" {
			t.Errorf("%s: got the schemas %s", table, got)
		}
	}
}

func TestExplainOnAConnection(t *testing.T) {
	t.Parallel()
	owner := newRig(t, smallSchema)
	for _, mode := range []string{"cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"} {
		r := connect(t, owner.dsn+"&default_query_exec_mode="+mode)
		r.setup = "SET LOCAL quote_all_identifiers = on; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off"
		p := r.explain(t, "SELECT $sqlcollapse$'$2$sqlcollapse$ FROM users\r\nWHERE id = ANY ($1) ORDER BY id -- é")
		if p.DependsOn != "users where id is in $1 (only id)" || p.Args != 1 || r.asked != 3 {
			t.Errorf("%s: got %+v with %d statements", mode, p, r.asked)
		}

		r.setup = "SET LOCAL ROLE pg_read_all_settings"
		if p := r.explain(t, "SELECT 'hush' FROM users"); !strings.Contains(p.NotCached, "42501") {
			t.Errorf("%s: without the right: got %+v", mode, p)
		}
		if n := r.value(t, "SELECT count(*) FROM pg_prepared_statements WHERE from_sql"); n != "0" {
			t.Errorf("%s: %s prepared statements are left", mode, n)
		}
	}

	for setup, want := range map[string]string{
		"SET LOCAL client_encoding = LATIN1":          "client_encoding is LATIN1",
		"SET LOCAL standard_conforming_strings = off": "standard_conforming_strings",
	} {
		owner.setup = setup
		if p := owner.explain(t, "SELECT * FROM users"); !strings.Contains(p.NotCached, want) {
			t.Errorf("%s: got %+v", setup, p)
		}
	}

	owner.setup = ""
	owner.exec(t, "CREATE TEMPORARY TABLE users (id int)")
	if p := owner.explain(t, "SELECT * FROM users"); !strings.Contains(p.NotCached, "the temporary table users") {
		t.Errorf("got %+v", p)
	}
}

func TestPassingFailuresAreErrors(t *testing.T) {
	t.Parallel()
	r := newRig(t, smallSchema)
	r.setup = "SET LOCAL app.tenant = 'hush'"
	if p, err := r.try(t, "SELECT * FROM users WHERE id = current_setting('app.tenant')::int"); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("with one caller's bad setting: got %+v, %v", p, err)
	}

	migration := connect(t, r.dsn)
	migration.exec(t, "CREATE TABLE busy (id int)")
	tx, err := migration.Begin()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.Exec("LOCK busy"); err != nil {
		t.Fatal(err)
	}
	if p, err := r.try(t, "SELECT * FROM busy"); err == nil {
		t.Errorf("during a migration: got %+v", p)
	}
}
