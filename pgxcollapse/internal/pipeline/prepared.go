package pipeline

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxPrepared is how many statements a connection keeps for pipelines, besides those in pgx's own cache, which its API
// does not reach.
const maxPrepared = 128

// prepared is what the server said about a statement. It has no name if the connection's mode keeps none there.
type prepared struct {
	*pgconn.StatementDescription
	formats  []int16 // of its columns; a pipeline that is under way may refer to them
	outdated bool
}

// prepare finds each step's description. It asks the server for a new one after the steps before it, since those may
// set the role or the search_path by which it is read.
func (c Conn) prepare(ctx context.Context, steps []step) error {
	for i := range steps {
		s := &steps[i]
		if s.unnamed || c.mode == pgx.QueryExecModeExec {
			continue
		}
		if s.prepared = c.prepared[s.SQL]; s.prepared == nil || s.prepared.outdated {
			sd, err := c.describe(ctx, steps[:i], strings.Clone(s.SQL))
			if err != nil {
				return err
			}
			s.prepared = &prepared{StatementDescription: sd}
			c.prepared[sd.SQL] = s.prepared
		}
	}
	return nil
}

func (c Conn) describe(ctx context.Context, before []step, sql string) (sd *pgconn.StatementDescription, err error) {
	if err := c.encode(before); err != nil {
		return nil, err
	}
	pipeline, name, answers := c.Raw.PgConn().StartPipeline(ctx), "", len(before)+1
	drop := func(name string) {
		if name != "" {
			pipeline.SendDeallocate(name)
			answers++
		}
	}
	for sql, p := range c.prepared {
		if len(c.prepared) < maxPrepared {
			break
		}
		drop(p.Name)
		delete(c.prepared, sql)
	}
	if c.mode == pgx.QueryExecModeCacheStatement {
		// The name stands for the text, so that it means the same to every client of a pooler.
		sum := sha256.Sum256([]byte(sql))
		name = "sqlcollapse_" + hex.EncodeToString(sum[:24])
	}
	drop(name)
	c.queue(pipeline, before)
	if pipeline.SendPrepare(name, sql, nil); len(before) > 0 {
		pipeline.SendQueryParams("commit", nil, nil, nil, nil)
	}
	for err = pipeline.Sync(); err == nil && answers > 0; answers-- {
		var results any
		results, err = pipeline.GetResults()
		if rows, ok := results.(*pgconn.ResultReader); ok && err == nil {
			_, err = rows.Close()
		}
		sd, _ = results.(*pgconn.StatementDescription)
	}
	if late := c.finish(ctx, pipeline); err != nil || late != nil || sd == nil {
		return nil, cmp.Or(err, late, errNoAnswer)
	}
	sd.Name, sd.SQL = name, sql
	return sd, nil
}

// outdated follows a step's error, after which it is described anew, as pgx does. It reports whether the error was
// due to the old description, and so is not the read's own.
func (c Conn) outdated(s *step, err error) bool {
	var refusal *pgconn.PgError
	if s.prepared == nil || !errors.As(err, &refusal) {
		return false
	}
	s.prepared.outdated = true
	const noSuchStatement, resultTypeChanged = "26000", "0A000"
	return refusal.Code == noSuchStatement || refusal.Code == resultTypeChanged
}

// encode converts the arguments of steps, for queue.
func (c Conn) encode(steps []step) error {
	for len(c.encoders) < len(steps) {
		c.encoders = append(c.encoders, pgx.ExtendedQueryBuilder{})
	}
	for i := range steps {
		var sd *pgconn.StatementDescription
		if p := steps[i].prepared; p != nil {
			sd = p.StatementDescription
		}
		if err := c.encoders[i].Build(c.Recorder.Map, sd, steps[i].Args); err != nil {
			return err
		}
	}
	return nil
}

// A knowingPipeline is that of a newer pgx, which does not ask the server again what a statement's columns are.
type knowingPipeline interface {
	SendQueryStatement(sd *pgconn.StatementDescription, params [][]byte, paramFormats, resultFormats []int16)
}

// queue adds the steps that encode has just converted.
func (c Conn) queue(pipeline *pgconn.Pipeline, steps []step) {
	knowing, _ := any(pipeline).(knowingPipeline)
	for i := range steps {
		switch e, p := &c.encoders[i], steps[i].prepared; {
		case p == nil:
			pipeline.SendQueryParams(steps[i].SQL, e.ParamValues, nil, e.ParamFormats, e.ResultFormats)
		case p.Name == "":
			pipeline.SendQueryParams(p.SQL, e.ParamValues, p.ParamOIDs, e.ParamFormats, e.ResultFormats)
		case knowing == nil:
			pipeline.SendQueryPrepared(p.Name, e.ParamValues, e.ParamFormats, e.ResultFormats)
		default:
			if !slices.Equal(p.formats, e.ResultFormats) {
				p.formats = slices.Clone(e.ResultFormats)
			}
			knowing.SendQueryStatement(p.StatementDescription, e.ParamValues, e.ParamFormats, p.formats)
		}
	}
}
