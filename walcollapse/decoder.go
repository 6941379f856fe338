package walcollapse

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pglogrepl"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

var errOutOfOrder = errors.New("the server sent a change outside a transaction, or one that does not fit its table")

// A decoder turns pgoutput's messages into transactions.
type decoder struct {
	rows *atomic.Int64 // counts them

	// doubtOldNulls is for the versions that send NULL for an old value which a row got from ADD COLUMN's default.
	doubtOldNulls bool

	tables map[uint32]*table
	open   *transaction // nil between two
}

type table struct {
	changes.Table
	inKey []bool // for each column, whether it is part of a replica identity other than FULL
}

func newDecoder(v version, rows *atomic.Int64) *decoder {
	return &decoder{
		rows:          rows,
		doubtOldNulls: v.major == 15 && v.minor < 6 || v.major == 16 && v.minor < 2,
		tables:        map[uint32]*table{},
	}
}

// decode returns a transaction if data is its last message.
func (d *decoder) decode(data []byte) (committed *transaction, err error) {
	// pglogrepl panics on a message that is cut short, and that must not end the program.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the server sent a malformed change: %v", r)
		}
	}()
	message, err := pglogrepl.Parse(data)
	if err != nil {
		return nil, err
	}
	switch m := message.(type) {
	case *pglogrepl.RelationMessage:
		d.tables[m.RelationID] = newTable(m)
	case *pglogrepl.BeginMessage:
		d.open = &transaction{xid: m.Xid}
	case *pglogrepl.InsertMessage:
		err = d.addRow(m.RelationID, 0, nil, m.Tuple, false)
	case *pglogrepl.UpdateMessage:
		err = d.addRow(m.RelationID, m.OldTupleType, m.OldTuple, m.NewTuple, true)
	case *pglogrepl.DeleteMessage:
		err = d.addRow(m.RelationID, m.OldTupleType, m.OldTuple, nil, false)
	case *pglogrepl.TruncateMessage:
		d.open.truncate(m.RelationIDs)
	case *pglogrepl.CommitMessage:
		committed, d.open = d.open, nil
		committed.end = m.TransactionEndLSN
	}
	return committed, err
}

func newTable(m *pglogrepl.RelationMessage) *table {
	t := &table{Table: changes.Table{ID: m.RelationID}}
	for _, column := range m.Columns {
		t.Columns = append(t.Columns, column.Name)
		t.inKey = append(t.inKey, column.Flags&1 != 0 && m.ReplicaIdentity != 'f')
	}
	return t
}

func (d *decoder) addRow(id uint32, oldKind uint8, before, after *pglogrepl.TupleData, isUpdate bool) error {
	t := d.tables[id]
	if t == nil || d.open == nil || !t.fits(before) || !t.fits(after) {
		return errOutOfOrder
	}
	d.rows.Add(1)
	if d.open.whole[id] {
		return nil
	}
	row := changes.Row{Table: &t.Table, Old: values(before), New: values(after)}
	for i, value := range row.Old {
		// In place of what the old key lacks, the server sends NULL.
		if value == changes.Null && (oldKind == pglogrepl.UpdateMessageTupleTypeKey || d.doubtOldNulls) {
			row.Old[i] = changes.Unknown
		}
	}
	if isUpdate {
		t.completeUpdate(&row, after)
	}
	d.open.add(row)
	return nil
}

func (t *table) fits(tuple *pglogrepl.TupleData) bool {
	return tuple == nil || len(tuple.Columns) == len(t.Columns)
}

func values(tuple *pglogrepl.TupleData) []changes.Value {
	if tuple == nil {
		return nil
	}
	values := make([]changes.Value, len(tuple.Columns))
	for i, column := range tuple.Columns {
		switch column.DataType {
		case pglogrepl.TupleDataTypeText:
			values[i] = changes.ValueOf(column.Data)
		case pglogrepl.TupleDataTypeNull:
			values[i] = changes.Null
		}
	}
	return values
}

// completeUpdate fills in what the server leaves out because it did not change: the old key, and large new values.
func (t *table) completeUpdate(row *changes.Row, after *pglogrepl.TupleData) {
	if row.Old == nil {
		row.Old = make([]changes.Value, len(row.New))
		for i, inKey := range t.inKey {
			if inKey {
				row.Old[i] = row.New[i]
			}
		}
	}
	for i, column := range after.Columns {
		if column.DataType != pglogrepl.TupleDataTypeToast {
			continue
		}
		if !row.Old[i].Known() {
			row.Old[i] = changes.Unchanged
		}
		row.New[i] = row.Old[i]
	}
}
