package catalog

import (
	"context"
	"errors"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// The answer to a question of identity is one row. Its first columns tell which database the connection has logged in
// to, and as whom. The last sessionColumns are what the session may have changed since.
const sessionColumns = 2

// identityQuestions has for each dialect the best question first, and then those for servers that refuse it.
var identityQuestions = map[sqltext.Dialect][]string{
	sqltext.Postgres: {
		"SELECT system_identifier::text, current_database()::text, session_user::text, current_user::text, " +
			"current_setting('search_path') FROM pg_catalog.pg_control_system()",
		"SELECT current_database()::text, session_user::text, current_user::text, current_setting('search_path')",
	},
	sqltext.MySQL: {
		"SELECT CURRENT_USER(), DATABASE(), CURRENT_ROLE(), '' LIMIT 1",
		"SELECT CURRENT_USER(), DATABASE(), '', '' LIMIT 1",
	},
	sqltext.SQLite: {"SELECT file, '', '' FROM pragma_database_list WHERE name = 'main'"},
}

// Identity asks which database and role a connection has. With loginOnly it leaves out what a session can change.
func (c *Catalog) Identity(ctx context.Context, loginOnly bool, ask Ask) (identity []string, err error) {
	for _, sql := range identityQuestions[c.analyzer.Dialect()] {
		var rows [][]string
		rows, err = ask(ctx, "/* sqlcollapse asks who it is */ "+sql)
		switch {
		case err == nil && (len(rows) != 1 || len(rows[0]) <= sessionColumns):
			err = errors.New("the answer is not one row of several columns")
		case err == nil && loginOnly:
			return rows[0][:len(rows[0])-sessionColumns], nil
		case err == nil:
			return rows[0], nil
		case outage.Is(err) || ctx.Err() != nil:
			return nil, err
		}
	}
	return nil, err
}
