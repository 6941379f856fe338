package replay

import (
	"encoding/binary"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Format opens an encoded result. Processes of one fleet read each other's, so another layout needs another Format.
const Format = "pgxcollapse 1\n"

// wireField is a column's description, apart from its name.
type wireField struct {
	Table     uint32
	Attribute uint16
	Type      uint32
	Size      int16
	Modifier  int32
	Format    int16
}

// Encode returns r for another process, unless it has an error.
func (r *Result) Encode() ([]byte, bool) {
	if r.err != nil {
		return nil, false
	}
	var fields []byte
	for _, f := range r.fields {
		wire := wireField{f.TableOID, f.TableAttributeNumber, f.DataTypeOID, f.DataTypeSize, f.TypeModifier, f.Format}
		fields = appendCell(fields, f.Name)
		fields, _ = binary.Append(fields, binary.BigEndian, wire) // it fails only for a type of no fixed size
	}
	data := appendCell([]byte(Format), r.tag.String())
	data = appendCell(data, fields)
	return appendCell(data, r.data), true
}

func appendCell[T string | []byte](dst []byte, cell T) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(cell))), cell...)
}

var (
	errMalformed = errors.New("pgxcollapse: not a result in this version's format")
	errTypes     = errors.New("pgxcollapse: this process has not registered the types of the result")
)

// Decode returns the result that Encode was given, with the types that rec's connection has.
func (rec *Recorder) Decode(data []byte) (*Result, error) {
	if len(data) < len(Format) || string(data[:len(Format)]) != Format {
		return nil, errMalformed
	}
	tag, data, _ := cut(data[len(Format):])
	header, data, _ := cut(data)
	rows, data, ok := cut(data)
	fields, wellFormed := decodeFields(header)
	if !ok || !wellFormed || len(data) > 0 {
		return nil, errMalformed
	}
	res := newResult(rec.Limits, fields)
	if err := rec.decodeRows(res, rows); err != nil {
		res.Release()
		return nil, err
	}
	res.tag = pgconn.NewCommandTag(string(tag))
	res.types = rec.types
	return res, nil
}

func decodeFields(b []byte) (fields []pgconn.FieldDescription, ok bool) {
	for len(b) > 0 {
		var w wireField
		name, rest, _ := cut(b)
		n, err := binary.Decode(rest, binary.BigEndian, &w)
		if err != nil || w.Format != pgtype.TextFormatCode && w.Format != pgtype.BinaryFormatCode {
			return nil, false
		}
		b = rest[n:]
		fields = append(fields, pgconn.FieldDescription{
			Name: string(name), TableOID: w.Table, TableAttributeNumber: w.Attribute,
			DataTypeOID: w.Type, DataTypeSize: w.Size, TypeModifier: w.Modifier, Format: w.Format,
		})
	}
	return fields, true
}

func (rec *Recorder) decodeRows(res *Result, data []byte) error {
	fieldsSuffice, ok := rec.learnFields(res.fields)
	for _, f := range res.fields {
		// A binary column is of use only if this process would have asked for binary too, since text can scan differently.
		typ := rec.types.byOID[f.DataTypeOID]
		ok = ok && (f.Format == pgtype.TextFormatCode || typ != nil && typ.Codec.PreferredFormat() == f.Format)
	}
	if !ok {
		return errTypes
	}
	row := make([][]byte, len(res.fields))
	for len(data) > 0 {
		var cells []byte
		cells, data, ok = cut(data)
		for i := 0; ok && i < len(row); i++ {
			row[i], cells, ok = cut(cells)
		}
		if !ok || len(cells) > 0 {
			return errMalformed
		}
		if !fieldsSuffice && !rec.learnRow(res.fields, row) {
			return errTypes
		}
		if why := res.add(row); why != "" {
			return errors.New("pgxcollapse: the result cannot be stored: " + string(why))
		}
	}
	return nil
}
