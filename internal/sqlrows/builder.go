package sqlrows

import (
	"database/sql/driver"
	"unsafe"
)

// A builder fills a Result and keeps its size charged to the budget.
type builder struct {
	res      *Result
	maxBytes int64
	heap     int64 // what the result's columns and cells point to
}

func (b *builder) addSet(columns []column) Obstacle {
	b.res.sets = append(b.res.sets, set{columns: columns, start: len(b.res.cells)})
	b.heap += columnsSize(columns)
	return b.charge(0)
}

// addRow stores a copy of row, or says why it cannot.
func (b *builder) addRow(row []driver.Value) Obstacle {
	blobs, texts := lengths(row)
	b.heap += allocated(blobs)
	for _, v := range row {
		size, ok := weigh(v)
		if !ok {
			return Uncopyable
		}
		b.heap += size
	}
	r := b.res
	cells := append(r.cells, row...)
	r.cells = cells[:len(r.cells)]

	// The charge comes first, so that a huge value is not copied only to be dropped.
	if cause := b.charge(0); cause != 0 {
		clear(cells[len(r.cells):])
		return cause
	}
	ownBytes(cells[len(r.cells):], nil, 0)
	r.cells = cells
	r.widest = max(r.widest, int64(blobs+texts))
	r.sets[len(r.sets)-1].rows++
	return 0
}

// charge raises the result's size to what it holds now, plus extra.
func (b *builder) charge(extra int64) Obstacle {
	r := b.res
	size := int64(unsafe.Sizeof(*r)) + arraySize(r.sets) + arraySize(r.cells) + arraySize(r.cellTypes) + b.heap + extra
	if r.pgx != nil {
		size += r.pgx.Size()
	}
	switch {
	case size <= r.size:
		return 0
	case b.maxBytes > 0 && size > b.maxBytes:
		return TooLarge
	case size < SmallResult:
		r.budget.Add(size - r.size)
	case !r.budget.TryAdd(size - r.size):
		return OverBudget
	}
	r.size = size
	return 0
}
