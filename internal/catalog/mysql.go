package catalog

import (
	"context"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

type mysql struct{ analyzer *sqltext.Analyzer }

var mysqlSystemSchemas = []string{"information_schema", "mysql", "performance_schema", "sys"}

func (mysql) isSystemSchema(name string) bool { return slices.Contains(mysqlSystemSchemas, name) }

// mysqlQuestion lists the tables and views of some names, and the text of the views. In hexadecimal a name stays data
// under every sql_mode and character set. Its own LIMIT overrides the session's sql_select_limit.
const mysqlQuestion = `/* sqlcollapse asks what views do */
SELECT 'table', HEX(TABLE_SCHEMA), HEX(TABLE_NAME), '' FROM information_schema.TABLES WHERE @condition
UNION ALL
SELECT 'view', HEX(TABLE_SCHEMA), HEX(TABLE_NAME), HEX(VIEW_DEFINITION) FROM information_schema.VIEWS WHERE @condition
LIMIT 1000000000`

// MariaDB looks into every schema, even those that the role may not see, so only the time that it takes shows its size.
// MySQL has an index of all tables, and takes the limit for a comment.
const (
	mariaDBTimeLimit = "/*M! SET STATEMENT max_statement_time = 0.07 FOR */ "
	mariaDBTimedOut  = 1969
)

func (m mysql) describe(ctx context.Context, ask Ask, keys []key, anySize bool) (answer, error) {
	var names []string
	for _, k := range keys {
		names = append(names, strings.ToUpper(hex.EncodeToString([]byte(k.name))))
	}
	condition := "HEX(LOWER(TABLE_NAME)) IN ('" + strings.Join(names, "', '") + "')" +
		" AND TABLE_SCHEMA NOT IN ('" + strings.Join(mysqlSystemSchemas, "', '") + "')"
	sql := strings.ReplaceAll(mysqlQuestion, "@condition", condition)
	if !anySize {
		sql = strings.Replace(sql, "SELECT", mariaDBTimeLimit+"SELECT", 1)
	}
	rows, err := ask(ctx, sql)
	if !anySize && outage.Number(err) == mariaDBTimedOut {
		return nil, errLarge
	}
	if err != nil {
		return nil, err
	}
	a := make(answer)
	for _, row := range rows {
		if err := decodeHex(row, 4, 1, 2, 3); err != nil {
			return nil, err
		}
		kind, schema, name, definition := row[0], m.analyzer.Fold(row[1]), m.analyzer.Fold(row[2]), row[3]
		f := a.of(key{name: name})
		switch {
		case kind == "table":
			f.ambiguous = f.exists
			f.exists = true
		case definition == "":
			f.unreadable = true
		default:
			m.addView(f, schema, name, definition)
		}
	}
	return a, nil
}

// numberTable matches the names of MariaDB's tables of numbers, such as seq_1_to_10. No catalog lists them, so they
// would be taken for views that the role may not see.
var numberTable = regexp.MustCompile(`^seq_\d+_to_\d+(_step_\d+)?$`)

// oracleSchema is what MariaDB puts before a built-in function such as concat in a view that was made in Oracle mode.
const oracleSchema = "oracle_schema"

func (m mysql) addView(f *facts, schema, name, definition string) {
	for _, ref := range m.analyzer.AppendRefs(nil, definition) {
		if ref.Kind == sqltext.RefCall && ref.Schema == oracleSchema {
			ref = m.analyzer.BuiltinRef(ref.Name)
		}
		u := use{Ref: ref, place: "view " + name}
		switch {
		case ref.Kind == sqltext.RefBuiltin && !m.analyzer.Unsteady(ref.Name):
			continue
		case ref.Kind == sqltext.RefRelation && numberTable.MatchString(ref.Name):
			continue
		case ref.Kind == sqltext.RefCall && (ref.Schema == "" || ref.Schema == schema):
			u.onPath = true
			u.Schema = ""
			if m.analyzer.Lists(schema, ref.Name) {
				u.Schema = schema
			}
		case ref.Kind == sqltext.RefRelation && ref.Schema != "" && !m.isSystemSchema(ref.Schema):
			u.Schema = someSchema
		}
		f.add(u)
	}
}
