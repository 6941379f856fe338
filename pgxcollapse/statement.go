package pgxcollapse

import (
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A statement is a text and its arguments, as pgx takes them.
type statement struct {
	text *sqltext.Text
	args []any
}

func (p *Pool) statement(sql string, args []any) statement {
	return statement{p.engine.Lookup(sql), args}
}

// options returns how many of the first arguments are settings of pgx and not parameters.
func options(args []any) int {
	for i, arg := range args {
		switch arg.(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID, pgx.QueryRewriter:
		default:
			return i
		}
	}
	return len(args)
}

// numbered appends args as the engine takes them.
func numbered(dst engine.Args, args []any) engine.Args {
	dst = slices.Grow(dst, len(args))
	for i, arg := range args {
		dst = append(dst, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	return dst
}

// pgxArgs undoes numbered.
func pgxArgs(args engine.Args) []any {
	values := make([]any, len(args))
	for i := range args {
		values[i] = args[i].Value
	}
	return values
}

// canPipeline reports whether a text is one statement, with no option but named arguments. Only setup can be several.
func canPipeline(sql string, isSetup bool, args []any) bool {
	if options(args) > 0 {
		if _, named := args[0].(pgx.QueryRewriter); !named || len(args) > 1 {
			return false
		}
	}
	return !isSetup || !strings.Contains(strings.TrimRight(sql, "; \t\r\n"), ";")
}

// rewritten reports whether the application's own QueryRewriter decides what is sent, which may be anything.
func (s *statement) rewritten() bool {
	return slices.ContainsFunc(s.args[:options(s.args)], func(arg any) bool {
		switch arg.(type) {
		case pgx.NamedArgs, pgx.StrictNamedArgs:
			return false
		}
		_, rewrites := arg.(pgx.QueryRewriter)
		return rewrites
	})
}

func (s *statement) isSetup() bool {
	return s.text.Setup != nil && engine.IsSetup(s.text, numbered(nil, s.args))
}

// queryWrites and execWrites report whether s counts as a write. A mark vouches for a function only in a query.
func (s *statement) queryWrites() bool {
	return !engine.OnlyReads(s.text) && !s.isSetup() || s.rewritten()
}
func (s *statement) execWrites() bool {
	return s.text.Judged().Class != sqltext.Read && !s.isSetup() || s.rewritten()
}
