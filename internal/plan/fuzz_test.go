package plan

import (
	"database/sql/driver"
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// factsWith returns a table of users, and a plan as the server would send it.
func factsWith(plan string) *facts {
	f := &facts{
		Encoding: "UTF8", StandardStrings: true,
		Publication: &publication{Complete: true},
		Types:       map[string]class{"integer": classInteger, "text": classText, "boolean": classBoolean, "uuid": classUUID},
		Relations: []*relation{{
			ID: 1, Schema: "public", Name: "users", Quoted: "users", Kind: "r", Heap: true, Published: true, RowBytes: 2 * wideRow,
			Columns: []*column{
				{Name: "id", Type: "integer", Key: true}, {Name: "name", Type: "text", NotNull: true}, {Name: "on", Type: "boolean"},
				{Name: "token", Type: "uuid"}, {Name: "price", Type: "numeric"},
			},
		}},
	}
	f.Explained.Params = []string{"integer", "text[]"}
	f.Explained.Plan = plan
	return f
}

func planOf(t *testing.T, plan string) *Plan {
	p, err := makePlan(Request{SQL: "SELECT", Settings: []string{"app.tenant"}}, factsWith(plan), func([]string) ([]function, error) { return nil, nil })
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const scanOfUsers = `"Node Type": "Seq Scan", "Schema": "public", "Relation Name": "users", "Alias": "u"`

func planWithFilter(filter string) string {
	quoted, _ := json.Marshal(filter)
	return `[{"Plan": {` + scanOfUsers + `, "Filter": ` + string(quoted) + `, "Plans": [
		{"Node Type": "Result", "Subplan Name": "InitPlan 1 (returns $0)", "Output": ["($0)::integer"]}]}}]`
}

var strangePlans = []string{
	``, `[]`, `[{}]`, `[{"Plan": {}}]`, `[{"Plan": {"Node Type": "Result"}}, {"Plan": {"Node Type": "Result"}}]`,
	`[{"Plan": {"Node Type": "Custom Scan"}}]`,
	`[{"Plan": {"Node Type": "Result", "Relation Name": "users"}}]`,
	`[{"Plan": {"Node Type": "Result", "Plans": {` + scanOfUsers + `}}}]`,
	`[{"Plan": {"Node Type": "Result", "Plans": [7]}}]`,
	`[{"Plan": {"Node Type": "LockRows", "Plans": [{` + scanOfUsers + `}]}}]`,
	`[{"Plan": {` + strings.Replace(scanOfUsers, "Seq", "Index", 1) + `}}]`,
	`[{"Plan": {` + strings.Replace(scanOfUsers, "public", "other", 1) + `}}]`,
	planWithFilter("(u.name = 'open"),
}

func TestATableWithoutIdentityIsNotCachedWhereMergeCanDeleteFromIt(t *testing.T) {
	for version, canDelete := range map[int]bool{150013: true, 150015: false, 160010: true, 160011: false, 170006: true, 170007: false, 180000: false} {
		for identity, isMissing := range map[string]bool{"d": true, "n": true, "f": false} {
			f := factsWith(`[{"Plan": {` + scanOfUsers + `}}]`)
			f.Version = version
			f.Relations[0].Identity = identity
			f.Relations[0].column("id").Key = false
			p, err := makePlan(Request{SQL: "SELECT"}, f, nil)
			if err != nil || (p.NotCached != "") != (canDelete && isMissing) {
				t.Errorf("version %d, identity %s: got %+v, %v", version, identity, p, err)
			}
		}
	}
}

func TestAPlanThatIsNotUnderstoodIsNotCached(t *testing.T) {
	for _, plan := range strangePlans {
		if p := planOf(t, plan); p.NotCached == "" {
			t.Errorf("%s: got %+v", plan, p)
		}
	}
}

func FuzzPlan(f *testing.F) {
	for _, plan := range strangePlans {
		f.Add(plan, "{a}")
	}
	for _, filter := range []string{
		`((u.id = $1) AND (NOT u."on") AND (u.name = ANY ($2)) AND (u.price = 1) AND (u.id = $0))`,
		`(((u.id)::text = ANY ((ARRAY['a'::text, ($1)::text])::text[])) OR (u.id = (InitPlan 1).col1))`,
		`(u.token = (NULLIF(current_setting('app.tenant'::text, true), ''::text))::uuid)`,
	} {
		f.Add(filter, `{"a\"", b}`)
		f.Add(planWithFilter(filter), "07")
	}
	f.Fuzz(func(t *testing.T, text, arg string) {
		checkSound(t, planOf(t, text), arg)
		checkSound(t, planOf(t, planWithFilter(text)), arg)

		// Whatever a string holds, it is no condition.
		literal := "'" + strings.ReplaceAll(text, "'", "''") + "'::text"
		for _, s := range planOf(t, planWithFilter("(u.name > "+literal+")")).Scans {
			if len(s.Conditions) > 0 || !slices.Equal(s.Columns, []string{"name"}) {
				t.Errorf("got %+v", s)
			}
		}
	})
}

func checkSound(t *testing.T, p *Plan, arg string) {
	if (p.NotCached == "") == (p.DependsOn == "") || p.NotCached != "" && p.Scans != nil {
		t.Errorf("got %+v", p)
	}
	call := Call{
		Args:    []driver.NamedValue{{Ordinal: 1, Value: arg}, {Ordinal: 2, Value: arg}},
		Setting: func(string) (string, bool) { return arg, true },
	}
	for _, s := range p.Scans {
		for _, c := range s.Conditions {
			if c.Column == "price" || !s.AllColumns && !slices.Contains(s.Columns, c.Column) {
				t.Errorf("got %+v", s)
			}
			c.Values(call)
		}
	}
}
