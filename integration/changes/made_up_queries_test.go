package changes

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A madeUpQuery has a function for each parameter, which makes up an argument.
type madeUpQuery struct {
	sql    string
	params []func() any
}

// In a shape, <from> is a table or a view, and <table> a table. <a.column> is a column of the alias a, <a.columns> a few of
// them, and <a.where> a condition. A LIMIT has an order that leaves no choice.
var shapes = []string{
	"SELECT <a.columns> FROM <from> a WHERE <a.where>",
	"SELECT <a.columns> FROM <from> a WHERE <a.where> AND <a.where>",
	"SELECT * FROM <from> a WHERE <a.where>",
	"SELECT to_jsonb(a)::text FROM <from> a WHERE <a.where>",
	"SELECT count(*) FROM <from> a WHERE <a.where>",
	"SELECT max(a.id), min(a.num) FROM <from> a WHERE <a.where>",
	"SELECT a.kind, count(<a.column>) FROM <from> a WHERE <a.where> GROUP BY ROLLUP (a.kind)",
	"SELECT <a.columns> FROM of_org(<org>) a",
	"SELECT <a.columns>, <b.columns> FROM <from> a <join> <from> b ON b.id = a.ref WHERE <a.where>",
	"SELECT <a.columns>, <b.columns> FROM <from> a <join> <from> b ON b.ref = a.id AND <b.where> WHERE <a.where>",
	"SELECT <b.columns> FROM <from> a <join> <from> b ON b.id = a.ref AND <a.where>",
	"SELECT <a.columns> FROM <from> a LEFT JOIN <from> b ON b.id = a.ref WHERE <a.where>",
	"SELECT <c.columns> FROM <from> a JOIN <from> b ON b.ref = a.id <join> <from> c ON c.id = b.ref WHERE <a.where>",
	"SELECT count(<b.column>) FROM <from> a JOIN <from> b USING (org) WHERE <a.where> AND <b.where>",
	"SELECT count(*) FROM (SELECT id, org FROM <from>) a NATURAL JOIN <from> b WHERE <b.where>",
	"SELECT <a.columns> FROM <from> a WHERE <a.where> AND <not> EXISTS (SELECT * FROM <from> b WHERE b.ref = a.id AND <b.where>)",
	"SELECT <a.columns> FROM <from> a WHERE NOT EXISTS (SELECT FROM <from> b WHERE b.ref = a.id AND <a.where>)",
	"SELECT <a.columns> FROM <from> a WHERE a.ref <not> IN (SELECT b.id FROM <from> b WHERE <b.where>)",
	"SELECT count(a.num IN (SELECT b.org FROM <from> b WHERE <b.where>) OR NULL) FROM <from> a WHERE <a.where>",
	"SELECT a.id, (SELECT count(<b.column>) FROM <from> b WHERE b.ref = a.ref) FROM <from> a WHERE <a.where>",
	"SELECT <a.columns> FROM <from> a WHERE a.org >= (SELECT min(org) FROM <from>) AND a.id = (SELECT max(b.ref) FROM <from> b WHERE <b.where>)",
	"SELECT * FROM (SELECT id, org FROM <from> ORDER BY id, org LIMIT 3) a WHERE a.org = <org>",
	"SELECT * FROM (SELECT org, rank() OVER (ORDER BY num) FROM <from>) a WHERE a.org = <org>",
	"SELECT a.id, b.id FROM <from> a, LATERAL (SELECT id FROM <from> c WHERE c.org = a.org ORDER BY id LIMIT a.num) b WHERE <a.where>",
	"SELECT b.v FROM <from> a, LATERAL (VALUES (a.ref), (a.org)) b(v) WHERE <a.where>",
	"SELECT <b.columns> FROM (SELECT 1 AS n UNION ALL SELECT 2) a, LATERAL (SELECT * FROM <from> WHERE org = a.n OFFSET 0) b",
	"SELECT a.id FROM <from> a WHERE <a.where> <combine> SELECT b.ref FROM <from> b WHERE <b.where>",
	"WITH a AS <not> MATERIALIZED (SELECT * FROM <from>) SELECT <a.columns> FROM a WHERE <a.where>",
	"SELECT <a.columns> FROM (TABLE <table>) a WHERE <a.where>",
	"WITH RECURSIVE r(n) AS (SELECT <org>::bigint UNION SELECT a.ref FROM r JOIN <from> a ON a.id = r.n) SELECT n FROM r",
	"SELECT a.ref FROM <table> a(org, id) WHERE a.id = <org>",
	"SELECT a.id FROM <from> a WHERE <a.where> AND now() IS NOT NULL", // which cannot be cached
}

var placeholder = regexp.MustCompile(`<[a-z.]+>`)

// queryMaker makes up one query.
type queryMaker struct {
	*madeUpSchema
	madeUpQuery
}

func (s *madeUpSchema) query() madeUpQuery {
	m := &queryMaker{madeUpSchema: s}
	m.sql = "/* sqlcollapse strict */ " + placeholder.ReplaceAllStringFunc(pick(s.dice, shapes...), m.fill)
	return m.madeUpQuery
}

func (m *queryMaker) fill(placeholder string) string {
	name := strings.Trim(placeholder, "<>")
	alias, part, _ := strings.Cut(name, ".")
	switch {
	case part == "column":
		return alias + "." + m.column()
	case part == "columns":
		return fmt.Sprintf("%[1]s.%[2]s, %[1]s.%[3]s", alias, m.column(), m.column())
	case part == "where":
		return m.condition(alias)
	case name == "from":
		return m.source()
	case name == "table":
		return m.table().name
	case name == "org":
		return m.param("org")
	case name == "join":
		return pick(m.dice, "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN")
	case name == "combine":
		return pick(m.dice, "UNION", "UNION ALL", "EXCEPT", "INTERSECT")
	}
	return pick(m.dice, "", "NOT")
}

func (m *queryMaker) column() string {
	return pick(m.dice, "id", "org", "ref", "name", "kind", "flag", "num", "token", "note", "twice")
}

func (m *queryMaker) condition(alias string) string {
	column := pick(m.dice, "id", "id", "id", "org", "org", "ref", "ref", "name", "kind", "flag", "num", "token", "twice")
	left := alias + "." + column
	switch m.IntN(14) {
	case 0:
		return fmt.Sprintf("%s IN (%s, %s)", left, m.param(column), m.param(column))
	case 1:
		return fmt.Sprintf("%s = ANY (%s)", left, m.listParam(column))
	case 2:
		return fmt.Sprintf("%s = '%s'", left, m.spelling(column))
	case 3:
		return fmt.Sprintf("(%s OR %s)", m.condition(alias), m.condition(alias))
	case 4:
		return fmt.Sprintf("%s %s %s", left, pick(m.dice, "<>", ">=", "IS NOT DISTINCT FROM"), m.param(column))
	case 5:
		return pick(m.dice, alias+".flag", "NOT "+alias+".flag", left+" IS NULL", alias+".org = tenant()")
	case 6:
		return left + "::text = " + m.addParam(func() any { return m.value(column) })
	}
	return left + " = " + m.param(column)
}

func (m *queryMaker) addParam(makeUp func() any) string {
	m.params = append(m.params, makeUp)
	return fmt.Sprint("$", len(m.params))
}

func (m *queryMaker) param(column string) string {
	return m.addParam(func() any {
		text := m.spelling(column)
		n, err := strconv.Atoi(text)
		switch {
		case m.oneIn(20):
			return nil
		case err != nil || m.oneIn(3):
			return text
		}
		return pick[any](m.dice, n, int64(n), &n)
	})
}

func (m *queryMaker) listParam(column string) string {
	return m.addParam(func() any { return fmt.Sprintf(`{%s, "%s",NULL}`, m.spelling(column), m.spelling(column)) })
}

// spelling returns a value as the server reads it, but often not as it prints it.
func (d dice) spelling(column string) string {
	text := d.value(column)
	switch {
	case column == "name", column == "kind", d.oneIn(2):
		return text
	case column == "flag":
		return strings.ToUpper(text[:1])
	case column == "token":
		return strings.ToUpper(strings.ReplaceAll(text, "-", ""))
	}
	return "0" + text
}
