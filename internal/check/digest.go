package check

import "hash/maphash"

// A Digest sums up a result's rows, in whatever order they came. Digests can be compared within a process.
type Digest struct {
	// Columns is a hash of the columns and of the form of their values. Two results that differ in it cannot be compared.
	Columns uint64

	Rows   int64
	Sum    uint64 // of the hashes of the rows
	Floats bool   // some value may be a floating-point number
}

// Seed is for the hashes of a Digest. It is secret, so a Sum cannot be used to guess the rows behind it.
var Seed = maphash.MakeSeed()

// AddRow adds a row by its hash. With xor, two equal rows would cancel out.
func (d *Digest) AddRow(hash uint64) {
	d.Rows++
	d.Sum += hash
}

// Then returns the hash of a sequence, given that of its start and that of its last part.
func Then(start, last uint64) uint64 { return maphash.Comparable(Seed, [2]uint64{start, last}) }

func (d Digest) differs(other Digest) bool {
	return d.Columns == other.Columns && (d.Rows != other.Rows || d.Sum != other.Sum)
}
