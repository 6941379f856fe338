package plan_test

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/plan"
)

const valuesSchema = `
	CREATE TYPE mood AS ENUM ('good', 'not bad');
	CREATE DOMAIN ref AS bigint;
	CREATE TABLE kinds (i int, u uuid, b bool, t text, v varchar(20), e mood, d ref);
	ALTER TABLE kinds REPLICA IDENTITY FULL;
	INSERT INTO kinds VALUES
		(7, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, '7', 'it''s', 'good', 7),
		(0, NULL, false, ' a "b" ', 'NULL', 'not bad', -5),
		(-8, NULL, NULL, '', 'é', NULL, NULL);
	CREATE PUBLICATION sqlcollapse FOR ALL TABLES`

type (
	id       int32
	word     string
	weekday  int
	wrapped  struct{ value driver.Value }
	twoFaced int
)

func (w word) String() string                     { return string(w) }
func (weekday) String() string                    { return "0" }
func (w wrapped) Value() (driver.Value, error)    { return w.value, nil }
func (twoFaced) Value() (driver.Value, error)     { return int64(0), nil }
func (twoFaced) Int64Value() (pgtype.Int8, error) { return pgtype.Int8{Int64: 7, Valid: true}, nil }

func pointer[T any](v T) *T { return &v }

func callOf(arg any) plan.Call {
	return plan.Call{
		Args: []driver.NamedValue{{Ordinal: 1, Value: arg}},
		Setting: func(name string) (string, bool) {
			text, ok := arg.(string)
			return text, ok && name == "app.tenant"
		},
	}
}

// Each argument's texts must be those of the rows that the server finds, in each of pgx's ways to send it.
func TestValuesAreThoseThatTheServerFinds(t *testing.T) {
	t.Parallel()
	r := newRig(t, valuesSchema)
	r.setup = "SET LOCAL app.tenant = ''"
	modes := []*rig{r, connect(t, r.dsn+"&default_query_exec_mode=exec"), connect(t, r.dsn+"&default_query_exec_mode=simple_protocol")}
	uuid := [16]byte{0xa0, 0xee, 0xbc, 0x99, 0x9c, 0x0b, 0x4e, 0xf8, 0xbb, 0x6d, 0x6b, 0xb9, 0xbd, 0x38, 0x0a, 0x11}
	const printedUUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	for where, args := range map[string][]any{
		"i = $1": {
			7, int8(-8), uint16(7), id(7), pointer(pointer(7)), "7", "07", " +7\n", "-0", "-08", wrapped{"007"}, nil, (*int)(nil),
			sql.NullInt64{Int64: 7, Valid: true}, sql.NullInt64{}, pgtype.Int4{Int32: 7, Valid: true}, &pgtype.Int8{},
		},
		"i = $1::bigint":                  {int64(7), "07"},
		"i = $1::text::int":               {"07"},
		"i IN ($1, 0)":                    {7, nil},
		"i = $1 OR i = '-08'":             {7},
		"d = $1":                          {"-05"},
		"t = $1::int::text":               {"7", 7},
		"i::text = $1":                    {"7"},
		"u = $1":                          {uuid, pgtype.UUID{Bytes: uuid, Valid: true}, strings.ToUpper(printedUUID), "{a0eebc99-9c0b4ef8-bb6d6bb9-bd380a11}"},
		"u::text = $1":                    {printedUUID},
		"b = $1":                          {true, false, "TRUE", " y ", "of", "on", "0", "f", "n"},
		"t = $1":                          {"7", "", ` a "b" `, word("7"), pointer(word("7")), pgtype.Text{String: "7", Valid: true}},
		"v = $1 OR v = 'it''s'":           {"é", "NULL"},
		"e = $1":                          {"not bad", word("good")},
		"i = ANY ($1)":                    {[]int64{7, 0}, []id{7}, []*int{nil, pointer(7)}, []int(nil), []int{}, "{07, NULL ,\"-8\"}", "{{7},{0}}", wrapped{"{7}"}},
		"v = ANY ($1)":                    {[]string{"NULL", "é"}, `{"NULL",null, it's }`},
		"t = ANY ($1)":                    {`{" a \"b\" ",""}`, "{}"},
		"u = ANY ($1)":                    {[]string{strings.ToUpper(printedUUID)}},
		"v IN ($1, 'é') ":                 {"it's"},
		"e IN ('good', 'not bad') AND $1": {true},
	} {
		column := strings.FieldsFunc(where, func(r rune) bool { return r == ' ' || r == ':' })[0]
		query := fmt.Sprintf("SELECT format('%%s', %s) FROM kinds WHERE %s", column, where)
		c := onlyCondition(t, r.explain(t, query))
		for _, arg := range args {
			got, ok := c.Values(callOf(arg))
			slices.Sort(got)
			answered := false
			for _, mode := range modes {
				want, err := mode.texts(query, arg)
				answered = answered || err == nil
				if err == nil && (!ok || !slices.Equal(got, want)) {
					t.Errorf("%s with %#v: got %q, %t; the server finds %q", where, arg, got, ok, want)
				}
			}
			if !answered {
				t.Errorf("%s with %#v: the server never answered", where, arg)
			}
		}
	}
}

// The plan takes $1 for an integer in both places. The simple protocol puts the text into each.
func TestAnArgumentThatIsUsedAsTwoTypesHasNoValuesIfRespelt(t *testing.T) {
	t.Parallel()
	r := newRig(t, valuesSchema+"; INSERT INTO kinds (t) VALUES ('07')")
	r.setup = ""
	const query = "SELECT t FROM kinds WHERE $1::int > 0 AND t = $1::text"
	found, err := connect(t, r.dsn+"&default_query_exec_mode=simple_protocol").texts(query, "07")
	if err != nil || !slices.Equal(found, []string{"07"}) {
		t.Fatalf("the server finds %q, %v", found, err)
	}
	if got, ok := onlyCondition(t, r.explain(t, query)).Values(callOf("07")); ok {
		t.Errorf("got %q", got)
	}
}

func (r *rig) texts(query string, arg any) (texts []string, err error) {
	rows, err := r.Query(query, arg)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var text string
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	slices.Sort(texts)
	return texts, rows.Err()
}

func onlyCondition(t testing.TB, p *plan.Plan) *plan.Condition {
	t.Helper()
	if len(p.Scans) != 1 || len(p.Scans[0].Conditions) != 1 {
		t.Fatalf("got %s%s, want one condition", p.NotCached, p.DependsOn)
	}
	return &p.Scans[0].Conditions[0]
}

func TestValuesOfSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t, valuesSchema)
	r.setup = "SET LOCAL app.tenant = ''"
	for _, c := range []struct {
		where, setting string
		want           []string
	}{
		{"i = nullif(current_setting('app.tenant'), '')::int", " 07", []string{"7"}},
		{"i = nullif(current_setting('app.tenant'), '')::int", "", nil},
		{"t = nullif(current_setting('app.tenant'), 'x')", "", []string{""}},
		{"i = (SELECT nullif(current_setting('app.tenant'), '')::int)", "08", []string{"8"}},
		{"i = ANY (nullif(current_setting('app.tenant'), '')::int[])", "{1,02}", []string{"1", "2"}},
	} {
		condition := onlyCondition(t, r.explain(t, "SELECT FROM kinds WHERE "+c.where))
		if got, ok := condition.Values(callOf(c.setting)); !ok || !slices.Equal(got, c.want) {
			t.Errorf("%s with %q: got %q, %t; want %q", c.where, c.setting, got, ok, c.want)
		}
		if got, ok := condition.Values(callOf(nil)); ok {
			t.Errorf("%s with a setting that is not known: got %q", c.where, got)
		}
	}
}

func TestValuesInDoubt(t *testing.T) {
	t.Parallel()
	r := newRig(t, valuesSchema)
	r.setup = ""
	for where, args := range map[string][]any{
		"i = $1":       {7.0, true, []byte("7"), "0x10", "1_0", "", weekday(7), twoFaced(7), []int{7}, uint64(1 << 63)},
		"t = $1":       {7, true, []byte("a"), "a\x00b", "\xff", wrapped{[]byte("a")}, [16]byte{}},
		"b = $1":       {1, "o", ""},
		"u = $1":       {"a0ee", strings.Repeat("a", 33), strings.Repeat("g", 32), make([]byte, 16)},
		"i = ANY ($1)": {7, "7", "[7]", []byte{7}, [][]int{{7}}, []float64{7}, make([]int, 1001)},
		"t = ANY ($1)": {`{a\ }`, "{\u00a0a}", `{"2020-01-01 10:00"}`, `{a"b"}`, `{"a}`, "[0:0]={a}"},
	} {
		c := onlyCondition(t, r.explain(t, "SELECT FROM kinds WHERE "+where))
		for _, arg := range args {
			if got, ok := c.Values(callOf(arg)); ok {
				t.Errorf("%v with %#v: got %q", where, arg, got)
			}
		}
		for _, args := range [][]driver.NamedValue{nil, {{Name: "id", Value: nil}}} {
			if got, ok := c.Values(plan.Call{Args: args}); ok {
				t.Errorf("%v with %v: got %q", where, args, got)
			}
		}
	}
}
