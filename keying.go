package sqlcollapse

import (
	"database/sql"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// argumentsOf numbers and names values as database/sql would.
func argumentsOf[V any](values []V) engine.Args {
	args := make(engine.Args, len(values))
	for i, v := range values {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: v}
		if named, ok := args[i].Value.(sql.NamedArg); ok {
			args[i].Name, args[i].Value = named.Name, named.Value
		}
	}
	return args
}

// binary reports whether q is a prepared call that can get other values than a direct one. MySQL sends floats as
// text to a direct call, which one with arguments also is under interpolateParams.
func (q *query) binary() bool {
	dialect := q.conn.connector.dialect
	return q.prepared != nil && (dialect == DialectMySQL || dialect == DialectAuto && len(q.args) == 0)
}
