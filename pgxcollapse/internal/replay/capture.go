package replay

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// A Recorder stores the results of one connection. Only the connection's holder may use it.
type Recorder struct {
	Limits *Limits
	Map    *pgtype.Map // the connection's, or nil after Apart

	types  *types                    // as they were registered for the last result
	fields []pgconn.FieldDescription // of the last result
}

// Apart returns a Recorder that needs no connection, and can decode only the types that rec has met.
func (rec *Recorder) Apart() *Recorder { return &Recorder{Limits: rec.Limits, types: rec.types} }

// Capture reads and closes rows. If it cannot store them it says why, and returns them whole as a stream instead.
func (rec *Recorder) Capture(ctx context.Context, rows pgx.Rows) (_ *Result, stream *Rows, why engine.Reason) {
	if fields := rows.FieldDescriptions(); !slices.Equal(fields, rec.fields) {
		rec.fields = slices.Clone(fields)
	}
	res := newResult(rec.Limits, rec.fields)
	returned := false
	defer func() {
		if !returned {
			res.Release()
		}
	}()
	fieldsSuffice, ok := rec.learnFields(res.fields)
	if !ok {
		why = engine.ReasonUncopyable
	}
	// The end of the rows gives their connection back, and rec with it. So its types are noted after each row.
	types := rec.types
	unread := false
	for why == "" && rows.Next() {
		row := rows.RawValues()
		if fieldsSuffice || rec.learnRow(res.fields, row) {
			why = res.add(row)
		} else {
			why = engine.ReasonUncopyable
		}
		types = rec.types
		unread = why != ""
	}
	if why != "" {
		stream = res.open(ctx)
		stream.rest = rows
		stream.unread = unread
		stream.typeMap = rec.Map
		stream.charge = 0 // its one reader holds a connection, and must not wait for others
		returned = true
		return nil, stream, why
	}
	rows.Close()
	res.tag = rows.CommandTag()
	res.err = rows.Err()
	res.types = types
	returned = true
	return res, nil, ""
}

// learnFields makes sure that rec.types has the columns' types, and reports false if a replay could not use one.
// fieldsSuffice says that no cell can hold a further type, so that learnRow is not needed.
func (rec *Recorder) learnFields(fields []pgconn.FieldDescription) (fieldsSuffice, ok bool) {
	if rec.Map != nil {
		rec.types = rec.types.withWrappers(rec.Map)
	}
	fieldsSuffice = true
	for i := range fields {
		oid := fields[i].DataTypeOID
		if !rec.learn(oid) {
			return false, false
		}
		fieldsSuffice = fieldsSuffice && rec.types.byOID[oid] != nil && oid != pgtype.RecordOID && oid != pgtype.RecordArrayOID
	}
	return fieldsSuffice, true
}

// learnRow learns the types that only the cells name, and reports false if a replay could not use one.
func (rec *Recorder) learnRow(fields []pgconn.FieldDescription, row [][]byte) bool {
	for i, cell := range row {
		f := &fields[i]
		switch {
		case len(cell) == 0:
		case f.Format == pgtype.BinaryFormatCode:
			if !rec.learnCell(f.DataTypeOID, cell) {
				return false
			}
		case rec.types.byOID[f.DataTypeOID] == nil && strings.IndexByte(`{(["`, cell[0]) >= 0:
			// pgx decodes an array, row, range or map of an unknown type by what was given to RegisterDefaultPgType,
			// which its API has no way to list.
			return false
		}
	}
	return true
}

// learnCell learns the types inside an anonymous record, which only its bytes name.
func (rec *Recorder) learnCell(oid uint32, b []byte) bool {
	const word, arrayHeader, dimension = 4, 12, 8
	switch {
	case rec.types.byOID[oid] == nil:
		return false
	case oid == pgtype.RecordOID && len(b) >= word:
		for b = b[word:]; len(b) >= word; {
			oid = binary.BigEndian.Uint32(b)
			field, rest, ok := cut(b[word:])
			if !ok || !rec.learn(oid) || !rec.learnCell(oid, field) {
				return false
			}
			b = rest
		}
	case oid == pgtype.RecordArrayOID && len(b) >= arrayHeader:
		start := arrayHeader + dimension*int64(binary.BigEndian.Uint32(b))
		for b = b[min(start, int64(len(b))):]; len(b) > 0; {
			element, rest, ok := cut(b)
			if !ok || !rec.learnCell(pgtype.RecordOID, element) {
				return false
			}
			b = rest
		}
	}
	return true
}

// learn makes rec.types agree with the connection about a type and its parts. It reports false if a replay could
// not use one of them.
func (rec *Recorder) learn(oid uint32) bool {
	known, met := rec.types.byOID[oid]
	if rec.Map == nil {
		return met
	}
	typ, _ := rec.Map.TypeForOID(oid)
	if !met || known != typ {
		if typ != nil && !shareable(typ.Codec) {
			return false
		}
		rec.types = rec.types.with(oid, typ)
	}
	if typ == nil {
		// pgx then goes by the destination's type, and these are the ones whose codecs have settings.
		settable := [...]uint32{pgtype.JSONOID, pgtype.JSONBOID, pgtype.TimestampOID, pgtype.TimestamptzOID}
		return !slices.ContainsFunc(settable[:], func(oid uint32) bool { return !rec.learn(oid) })
	}
	return everyPart(typ.Codec, func(part *pgtype.Type) bool { return part.OID == oid || rec.learn(part.OID) })
}
