package pgxcollapse

import (
	"database/sql/driver"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A statement is a text and its arguments, as pgx takes them.
type statement struct {
	text *sqltext.Text
	args []any
}

func (p *Pool) statement(sql string, args []any) statement {
	return statement{p.engine.Texts.Lookup(sql), args}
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

// numbered appends args as the engine takes them. The options go last, so that $1 in a tag is the first parameter.
func numbered(dst engine.Args, args []any) engine.Args {
	dst, first := slices.Grow(dst, len(args)), options(args)
	for i := range args {
		dst = append(dst, driver.NamedValue{Ordinal: i + 1, Value: args[(first+i)%len(args)]})
	}
	return dst
}

// detached returns s with copied, which is a copy of its numbered arguments, and no memory of its caller's.
func (s *statement) detached(copied engine.Args) statement {
	args, first := make([]any, len(copied)), options(s.args)
	for i := range copied {
		args[(first+i)%len(args)] = copied[i].Value
	}
	return statement{s.text.Kept(), args}
}

func (s *statement) copy() statement { return s.detached(argkey.Copy(numbered(nil, s.args))) }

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
	return s.text.Class != sqltext.Read && !s.isSetup() || s.rewritten()
}
