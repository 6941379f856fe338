package changes

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// dice makes every choice of one seed.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// All tables have the same columns, so that any piece of a query fits any table. Values are few, so that rows often match.
const (
	tableCount = 4
	idCount    = 8
	orgCount   = 3
)

// A madeUpTable's foreign key leads to an earlier table, and its trigger writes to a later one.
type madeUpTable struct {
	name        string
	identity    string
	partitioned bool
	leaves      []string // the tables that hold its rows
}

type madeUpSchema struct {
	dice
	tables []madeUpTable
	views  []string
	ddl    []string
}

const commonDDL = `CREATE EXTENSION citext;
CREATE TYPE kind AS ENUM ('a', 'b', 'c');
CREATE DOMAIN label AS text;
CREATE FUNCTION tenant() RETURNS int LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('app.tenant', true), '')::int $$;
CREATE PUBLICATION sqlcollapse FOR ALL TABLES;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`

func makeUpSchema(d dice) *madeUpSchema {
	s := &madeUpSchema{dice: d, ddl: []string{commonDDL}}
	for i := range tableCount {
		s.addTable(fmt.Sprint("t", i))
	}
	for i, t := range s.tables {
		s.addPolicy(t, s.tables[:i])
		s.addTrigger(t, s.tables[i+1:])
	}
	for i := range 2 {
		s.addView(fmt.Sprint("v", i))
	}
	s.add("CREATE FUNCTION of_org(int) RETURNS SETOF %[1]s LANGUAGE sql STABLE AS $$ SELECT * FROM %[1]s WHERE org = $1 $$", s.table().name)
	return s
}

func (s *madeUpSchema) add(format string, args ...any) {
	s.ddl = append(s.ddl, fmt.Sprintf(format, args...))
}

func (s *madeUpSchema) table() madeUpTable { return pick(s.dice, s.tables...) }

func (s *madeUpSchema) addTable(name string) {
	t := madeUpTable{name: name, leaves: []string{name}, partitioned: s.oneIn(4)}
	t.identity = pick(s.dice, "DEFAULT", "DEFAULT", "DEFAULT", "FULL", "FULL", "FULL", "FULL", "INDEX", "INDEX", "NOTHING")
	columns := []string{
		"id " + pick(s.dice, "int", "bigint") + " NOT NULL", "org int NOT NULL", "ref int",
		"name " + pick(s.dice, "text", "varchar(9)", "label", "citext"), "kind kind", "flag bool",
		"num " + pick(s.dice, "int", "bigint", "numeric"), "token uuid", "note text", "spare int",
	}
	twice := "twice int"
	if t.identity != "FULL" && !t.partitioned { // PostgreSQL 18 refuses to update a table that has both
		twice += " GENERATED ALWAYS AS (ref * 2) STORED"
	}
	columns = append(columns, twice)

	switch list := strings.Join(columns, ", "); {
	case t.partitioned:
		s.add("CREATE TABLE %s (%s, PRIMARY KEY (id, org)) PARTITION BY LIST (org)", name, list)
		s.add("CREATE TABLE %[1]s_a PARTITION OF %[1]s FOR VALUES IN (1)", name)
		slices.Reverse(columns)
		s.add("CREATE TABLE %[1]s_b (%[2]s); ALTER TABLE %[1]s ATTACH PARTITION %[1]s_b DEFAULT", name, strings.Join(columns, ", "))
		t.leaves = []string{name + "_a", name + "_b"}
	case s.oneIn(6):
		s.add("CREATE TABLE %[1]s (%[2]s, PRIMARY KEY (id)); CREATE TABLE %[1]s_heir (PRIMARY KEY (id)) INHERITS (%[1]s)", name, list)
		t.leaves = append(t.leaves, name+"_heir")
	default:
		s.add("CREATE TABLE %s (%s, PRIMARY KEY (id))", name, list)
	}
	s.add("ALTER TABLE %s ALTER note SET STORAGE EXTERNAL", name)
	s.add("CREATE INDEX ON %s %s", name, pick(s.dice, "(ref)", "(org) WHERE flag", "(num) WHERE kind = 'a'"))
	s.addIdentity(t)
	s.addForeignKey(t)
	s.tables = append(s.tables, t)
}

func (s *madeUpSchema) addIdentity(t madeUpTable) {
	for _, leaf := range t.leaves {
		identity := t.identity
		if identity == "INDEX" {
			s.add("CREATE UNIQUE INDEX %[1]s_identity ON %[1]s (org, id)", leaf)
			identity = "USING INDEX " + leaf + "_identity"
		}
		s.add("ALTER TABLE %s REPLICA IDENTITY %s", leaf, identity)
	}
}

func (s *madeUpSchema) addForeignKey(t madeUpTable) {
	if len(s.tables) == 0 || t.identity == "NOTHING" {
		return
	}
	parent := s.table()
	if parent.partitioned || s.oneIn(3) {
		return
	}
	action := "ON DELETE CASCADE"
	if t.identity == "FULL" || t.partitioned { // these actions are not allowed on the source of a generated column
		action = pick(s.dice, "ON DELETE CASCADE", "ON DELETE SET NULL") + " ON UPDATE CASCADE"
	}
	s.add("ALTER TABLE %s ADD FOREIGN KEY (ref) REFERENCES %s %s", t.name, parent.name, action)
}

func (s *madeUpSchema) addPolicy(t madeUpTable, earlier []madeUpTable) {
	if s.oneIn(2) {
		return
	}
	policies := []string{
		"org = nullif(current_setting('app.tenant', true), '')::bigint", "org = tenant()", "org = (SELECT tenant())",
		"org::text = current_setting('app.tenant', true)", "org = tenant() OR flag",
	}
	for _, members := range earlier {
		policies = append(policies,
			fmt.Sprintf("ref IN (SELECT id FROM %s WHERE org = tenant())", members.name),
			fmt.Sprintf("EXISTS (SELECT FROM %s m WHERE m.org = %s.org AND m.id = tenant() AND m.flag)", members.name, t.name))
	}
	s.add("ALTER TABLE %[1]s ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON %[1]s USING (%[2]s)", t.name, pick(s.dice, policies...))
}

func (s *madeUpSchema) addTrigger(t madeUpTable, later []madeUpTable) {
	if len(later) == 0 || s.oneIn(2) {
		return
	}
	target := pick(s.dice, later...)
	if target.identity == "NOTHING" {
		return
	}
	s.add(`CREATE FUNCTION after_%[1]s() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN UPDATE %[2]s SET num = (coalesce(num, 0) + 1) %% 4 WHERE id = NEW.ref; RETURN NULL; END $$;
CREATE TRIGGER t AFTER INSERT OR UPDATE OF kind, flag ON %[1]s FOR EACH ROW EXECUTE FUNCTION after_%[1]s()`, t.name, target.name)
}

func (s *madeUpSchema) addView(name string) {
	a, b := s.source(), s.source()
	const columns = "id, org, ref, name, kind, flag, num, token, note, twice"
	body := pick(s.dice,
		fmt.Sprintf("SELECT * FROM %s WHERE %s", a, pick(s.dice, "flag", "kind = 'a'", "org = tenant()", "num > 0")),
		fmt.Sprintf("SELECT a.id, a.org, a.ref, b.name, b.kind, a.flag, b.num, a.token, a.note, b.twice FROM %s a %s %s b ON b.id = a.ref",
			a, pick(s.dice, "JOIN", "LEFT JOIN"), b),
		fmt.Sprintf("SELECT %[1]s FROM %[2]s UNION ALL SELECT %[1]s FROM %[3]s", strings.Replace(columns, "name", "name::text", 1), a, b),
		fmt.Sprintf("SELECT ref AS id, org, id AS ref, name, kind, flag, num, token, note, twice FROM %s", a))
	options := pick(s.dice, "", "WITH (security_invoker)", "WITH (security_invoker, security_barrier)")
	s.add("CREATE VIEW %s %s AS %s", name, options, body)
	s.views = append(s.views, name)
}

// source returns a table or a view.
func (s *madeUpSchema) source() string {
	if len(s.views) > 0 && s.oneIn(4) {
		return pick(s.dice, s.views...)
	}
	return s.table().name
}

var writtenColumns = []string{"id", "org", "ref", "name", "kind", "flag", "num", "token", "note", "spare"}

// value returns the text of one of a column's few values.
func (d dice) value(column string) string {
	switch column {
	case "id", "ref":
		return fmt.Sprint(1 + d.IntN(idCount))
	case "org":
		return fmt.Sprint(1 + d.IntN(orgCount))
	case "name":
		return pick(d, "ann", "Ann", "b b", "é")
	case "kind":
		return pick(d, "a", "b", "c")
	case "flag":
		return pick(d, "true", "false")
	case "token":
		return fmt.Sprintf("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1%d", d.IntN(3))
	case "twice":
		return fmt.Sprint(2 + 2*d.IntN(idCount))
	}
	return fmt.Sprint(d.IntN(4))
}

// written returns SQL for a value to write.
func (d dice) written(column string) string {
	switch {
	case column != "id" && column != "org" && d.oneIn(8):
		return "NULL"
	case column == "note" && d.oneIn(2):
		return fmt.Sprintf("repeat('%s', 3000)", d.value(column)) // which is stored apart, and not sent unless it changes
	}
	return "'" + d.value(column) + "'"
}

func (s *madeUpSchema) insert(t madeUpTable) string {
	values := make([]string, len(writtenColumns))
	for i, column := range writtenColumns {
		values[i] = s.written(column)
	}
	into := t.name
	if !t.partitioned {
		into = pick(s.dice, t.leaves...)
	}
	conflict := "DO NOTHING"
	if t.identity != "NOTHING" && !t.partitioned {
		conflict = "(id) DO UPDATE SET name = excluded.name, ref = excluded.ref"
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s) ON CONFLICT %s", into, strings.Join(writtenColumns, ", "), strings.Join(values, ", "), conflict)
}

// write returns one transaction. Some break a constraint, and so change nothing.
func (s *madeUpSchema) write() string {
	t := s.table()
	by := pick(s.dice, "id", "id", "id", "id", "ref", "kind")
	where := fmt.Sprintf("%s = '%s'", by, s.value(by))
	switch n := s.IntN(100); {
	case n < 1:
		return "TRUNCATE " + pick(s.dice, t.leaves...) + " CASCADE"
	case n < 6:
		return s.write() + "; " + s.write()
	case n < 35, t.identity == "NOTHING":
		return s.insert(t)
	case n < 41:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, where)
	}
	column := pick(s.dice, writtenColumns...)
	return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s", t.name, column, s.written(column), where)
}
