package engine

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// callParts name the parts of a call that come before its arguments. A new literal also makes the whole text new, so it
// stands before the comment.
var callParts = [...]string{"a literal", "a comment", "the scope", "the transaction's setup"}

// maxComparedArgs bounds the work for a long list of arguments.
const maxComparedArgs = 16

var partSeed = maphash.MakeSeed()

// differingPart names the part of the call that has lately been new each time, if it was executed and there is one.
func (c *call[R]) differingPart() string {
	if c.result.Outcome != OutcomeExecuted && c.result.Reason != ReasonObserve {
		return ""
	}
	var room [len(callParts) + maxComparedArgs]uint64
	i := c.novelty.Note(c.Text.Fingerprint(), c.appendParts(room[:0]))
	switch {
	case i < 0:
		return ""
	case i < len(callParts):
		return callParts[i]
	}
	i -= len(callParts)
	return fmt.Sprintf("argument %d (%T)", i+1, c.Args[i].Value)
}

// appendParts appends a hash for each of callParts, and one for each argument.
func (c *call[R]) appendParts(parts []uint64) []uint64 {
	buf := buffers.Get().(*buffer)
	defer buf.release()
	var scope, setup uint64
	if !c.Text.Marker.Global {
		buf.scope = c.scope.appendTo(buf.scope[:0])
		scope = maphash.Bytes(partSeed, buf.scope)
		if c.Tx != nil {
			setup = maphash.Bytes(partSeed, c.Tx.setup.key)
		}
	}
	sum := c.Text.Sum()
	parts = append(parts, c.Text.LooseSum(), binary.LittleEndian.Uint64(sum[:]), scope, setup)
	for i := range min(len(c.Args), maxComparedArgs) {
		buf.b, _ = argkey.Append(buf.b[:0], c.Args[i:i+1]) // the call has a key, so none is refused
		parts = append(parts, maphash.Bytes(partSeed, buf.b))
	}
	return parts
}
