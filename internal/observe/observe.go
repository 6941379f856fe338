// Package observe draws conclusions from digests of the rows that identical calls got: how often they overlap, what a
// cache would have saved, and whether something decides their rows that is not in their key. Its types are safe for
// concurrent use, and their zero values are ready.
package observe

import (
	"encoding/binary"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
)

// A Key is the hash of a call or of its text.
type Key = [32]byte

func short(key Key) uint64 { return binary.LittleEndian.Uint64(key[:]) }

// A Read is the span of one execution, and the rows that it saw.
type Read struct {
	key        uint64
	Start, End clock.Instant
	Digest     Digest
}

// NewRead returns the Read of a call, without its Digest.
func NewRead(key Key, start, end clock.Instant) Read {
	return Read{key: short(key), Start: start, End: end}
}

// A Digest sums up the rows that one caller read, which may be only the first few. Digests can be compared within a process.
type Digest struct {
	Rows  int64
	Sum   [2]uint64 // the order of the rows does not count
	Whole bool      // the rows were read to their end
}

// differs also compares reads that stopped after the same number of rows, as every QueryRow does.
func (d Digest) differs(other Digest) bool {
	switch {
	case d.Rows == other.Rows:
		return d.Sum != other.Sum
	case d.Rows < other.Rows:
		return d.Whole
	default:
		return other.Whole
	}
}
