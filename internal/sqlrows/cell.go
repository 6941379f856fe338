package sqlrows

import (
	"database/sql/driver"
	"math/bits"
	"reflect"
	"time"
	"unsafe"
)

// weigh returns the heap that v keeps alive, apart from the bytes of a []byte.
// It reports false for a value that readers could change under each other and
// that this package cannot copy.
func weigh(v driver.Value) (size int64, ok bool) {
	switch v := v.(type) {
	case nil, bool:
		return 0, true
	case int64, float64:
		return 8, true
	case string:
		return int64(unsafe.Sizeof(v)) + allocated(len(v)), true
	case []byte:
		return int64(unsafe.Sizeof(v)), true
	case time.Time:
		return int64(unsafe.Sizeof(v)), true
	case driver.Rows:
		return 0, false
	}
	t := reflect.TypeOf(v)
	size = allocated(int(t.Size()))
	if t.Kind() == reflect.String {
		return size + allocated(reflect.ValueOf(v).Len()), true
	}
	if t.Kind() == reflect.Array {
		t = t.Elem()
	}
	return size, reflect.Bool <= t.Kind() && t.Kind() <= reflect.Complex128
}

// allocated estimates what the allocator sets aside for n bytes. Its size
// classes are about an eighth apart, and large objects take whole pages.
func allocated(n int) int64 {
	step := min(max(1<<bits.Len(uint(n))/16, 8), 8<<10)
	return int64((n + step - 1) &^ (step - 1))
}

// lengths returns the total length of the []byte values in row, and that of its
// strings.
func lengths(row []driver.Value) (blobs, texts int) {
	for _, v := range row {
		switch v := v.(type) {
		case []byte:
			blobs += len(v)
		case string:
			texts += len(v)
		}
	}
	return blobs, texts
}

// ownBytes replaces each []byte in row by a copy, and returns what is left of free. If that has too little room it
// makes enough for a few more rows, up to the number given. The copies have no spare capacity through which to reach
// each other.
func ownBytes(row []driver.Value, free []byte, rowsLeft int) []byte {
	const ahead = 4 << 10
	for i, v := range row {
		if b, _ := v.([]byte); b != nil {
			if free == nil || len(free) < len(b) {
				n, _ := lengths(row[i:])
				free = make([]byte, n+min(n*rowsLeft, ahead))
			}
			n := copy(free, b)
			row[i] = free[:n:n]
			free = free[n:]
		}
	}
	return free
}

// A sparse holds an extra value for some of a result's cells, by their index.
// It takes no memory until the first one is put.
type sparse[T any] []T

// put must be called in the order of the cells.
func (s *sparse[T]) put(cell int, v T) {
	*s = append(*s, make([]T, cell-len(*s))...)
	*s = append(*s, v)
}

func (s sparse[T]) at(cell int) (v T) {
	if cell < len(s) {
		v = s[cell]
	}
	return v
}

// arraySize returns the bytes of the array behind s.
func arraySize[T any](s []T) int64 {
	var element T
	return int64(cap(s)) * int64(unsafe.Sizeof(element))
}
