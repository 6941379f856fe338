package check

import "hash/maphash"

// A Checksum sums up all of a stored result's rows, in whatever order they came. Checksums can be compared within a
// process, even if another process has read the rows.
type Checksum struct {
	// Columns is a hash of the columns and of the form of their values. Two results that differ in it cannot be compared.
	Columns uint64

	Rows   int64
	Sum    uint64 // of the hashes of the rows
	Floats bool   // some value may be a floating-point number
}

// Seed is for the hashes of a Checksum. It is secret, so a Sum cannot be used to guess the rows behind it.
var Seed = maphash.MakeSeed()

// AddRow adds a row by its hash. With xor, two equal rows would cancel out.
func (c *Checksum) AddRow(hash uint64) {
	c.Rows++
	c.Sum += hash
}

// Then returns the hash of a sequence, given that of its start and that of its last part.
func Then(start, last uint64) uint64 { return maphash.Comparable(Seed, [2]uint64{start, last}) }

func (c Checksum) differs(other Checksum) bool {
	return c.Columns == other.Columns && (c.Rows != other.Rows || c.Sum != other.Sum)
}
