package plan

import (
	_ "embed"
	"slices"
	"strings"
	"testing"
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

func (c planCase) accepts(p *Plan) bool {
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
