package catalog

import (
	"context"
	"errors"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

type sqlite struct{ analyzer *sqltext.Analyzer }

func (sqlite) isSystemSchema(string) bool { return false }

// sqliteQuestion lists all views, of which a file has few, and the attached databases.
const sqliteQuestion = `/* sqlcollapse asks what views do */
SELECT 'view', name, sql FROM main.sqlite_master WHERE type = 'view'
UNION ALL SELECT 'view', name, sql FROM temp.sqlite_master WHERE type = 'view'
UNION ALL SELECT 'attached', name, '' FROM pragma_database_list WHERE name NOT IN ('main', 'temp')`

func (s sqlite) describe(ctx context.Context, ask Ask, _ []key, _ bool) (answer, error) {
	a := make(answer)
	for questions := []string{sqliteQuestion}; len(questions) > 0; questions = questions[1:] {
		rows, err := ask(ctx, questions[0])
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if len(row) != 3 {
				return nil, errors.New("the answer does not have three columns")
			}
			kind, name, definition := row[0], row[1], row[2]
			if kind == "attached" {
				quoted := `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
				questions = append(questions, "SELECT 'view', name, sql FROM "+quoted+".sqlite_master WHERE type = 'view'")
				continue
			}
			_, query := s.analyzer.ViewQuery(definition)
			f := a.of(key{name: s.analyzer.Fold(name)})
			f.exists = true
			f.addRefs("view "+name, s.analyzer.AppendRefs(nil, query))
		}
	}
	return a, nil
}
