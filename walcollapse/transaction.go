package walcollapse

import (
	"slices"

	"github.com/jackc/pglogrepl"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// The most memory that rows take, in bytes. Past that, only their tables are remembered.
const (
	maxTransactionSize = 1 << 20 // some 8,000 rows of five columns
	maxHeldSize        = 8 << 20 // of all the transactions that are not visible yet
)

// A transaction is the changes of one commit.
type transaction struct {
	xid   uint32
	end   pglogrepl.LSN // of the commit's record
	batch changes.Batch
	size  int // of batch.Rows

	whole     map[uint32]bool // batch.Tables as a set
	truncated []uint32
}

func sizeOf(row changes.Row) int { return 56 + 8*(len(row.Old)+len(row.New)) }

func (tx *transaction) add(row changes.Row) {
	tx.batch.Rows = append(tx.batch.Rows, row)
	tx.size += sizeOf(row)
	if tx.size > maxTransactionSize {
		tx.forgetRows()
	}
}

func (tx *transaction) truncate(tables []uint32) {
	for _, id := range tables {
		tx.addWhole(id)
		if !slices.Contains(tx.truncated, id) {
			tx.truncated = append(tx.truncated, id)
		}
	}
}

// forgetRows puts the rows' tables in their place.
func (tx *transaction) forgetRows() {
	for _, row := range tx.batch.Rows {
		tx.addWhole(row.Table.ID)
	}
	tx.batch.Rows = nil
	tx.size = 0
}

func (tx *transaction) addWhole(id uint32) {
	if tx.whole[id] {
		return
	}
	if tx.whole == nil {
		tx.whole = map[uint32]bool{}
	}
	tx.whole[id] = true
	tx.batch.Tables = append(tx.batch.Tables, id)
}

func (tx *transaction) isEmpty() bool { return len(tx.batch.Rows) == 0 && len(tx.batch.Tables) == 0 }

// touches reports whether tx changes one of the tables.
func (tx *transaction) touches(tables map[uint32]uint32) bool {
	has := func(id uint32) bool {
		_, ok := tables[id]
		return ok
	}
	return slices.ContainsFunc(tx.batch.Tables, has) ||
		slices.ContainsFunc(tx.batch.Rows, func(row changes.Row) bool { return has(row.Table.ID) })
}
