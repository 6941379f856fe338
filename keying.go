package sqlcollapse

import (
	"database/sql"
	"database/sql/driver"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// arguments are a call's arguments as its caller gave them. The engine keys calls by their encodings.
type arguments []driver.NamedValue

func (a arguments) AppendArgs(dst []byte) (_ []byte, refused string) { return argkey.Append(dst, a) }

func (a arguments) AppendLooseArgs(dst []byte) (_ []byte, ok bool) { return argkey.AppendLoose(dst, a) }

// argumentsOf numbers and names values as database/sql would.
func argumentsOf[V any](values []V) arguments {
	args := make(arguments, len(values))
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
	return q.stmt != nil && (dialect == DialectMySQL || dialect == DialectAuto && len(q.arguments) == 0)
}
