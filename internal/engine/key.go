package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
	"github.com/sqlcollapse/sqlcollapse/internal/flight"
)

// The first byte of a key's input has these bits. Processes of one fleet compare keys, so the input must not change.
const (
	binaryKey = 1 << iota
	globalKey
	setupKey
)

// findKey sets the call's key: a hash of its text, scope, setup and arguments, and of the context values that the driver
// is known to read. It reports false if the call has to run alone.
func (c *call[R]) findKey(ctx context.Context) bool {
	// The bare driver might give this call the connection of that transaction, and its uncommitted rows.
	if c.backend.InTransaction() {
		return c.refuse(ReasonPinned, "")
	}
	buf := buffers.Get().(*buffer)
	c.encodeStatement(buf)
	ok := c.encodeArgs(buf) && c.encodeValues(ctx, buf)
	if ok {
		buf.sum(&c.key)
	}
	buf.release()
	return ok
}

// encodeStatement and the next two put the input of the key into buf.b. They are apart because their frames together
// would not fit on a small stack.
func (c *call[R]) encodeStatement(buf *buffer) {
	var form byte
	if c.Binary {
		form = binaryKey
	}
	s := &c.scope
	if c.Text.Marker.Global {
		form |= globalKey
		s = &noScope
	} else if c.Tx != nil && !c.sharesOutsideTx() {
		form |= setupKey
	}
	sum := c.Text.Sum()
	buf.scope = s.appendTo(buf.scope[:0])
	buf.b = append(append(buf.b[:0], form), sum[:]...)
	buf.b = append(binary.AppendUvarint(buf.b, uint64(len(buf.scope))), buf.scope...)
	if form&setupKey != 0 {
		buf.b = c.Tx.setup.appendTo(buf.b)
	}
}

func (c *call[R]) encodeArgs(buf *buffer) bool {
	var refused string
	buf.b, refused = argkey.Append(buf.b, c.Args)
	return refused == "" || c.refuse(ReasonArgument, refused)
}

func (c *call[R]) encodeValues(ctx context.Context, buf *buffer) bool {
	c.local = c.fresh.local
	c.known = c.Keys.List()
	beforeValues := len(buf.b)
	if c.known.Counts() && !c.Text.Marker.Global && !c.appendValues(ctx, buf) {
		return false
	}
	if c.cfg.Pipelines {
		c.groupKey = groupKeyOf(buf, buf.b[beforeValues:])
	}
	return true
}

var noScope scope

// An identity is who makes a call. The key of a global statement leaves that out. The zero identity is equal to none.
type identity struct {
	caller string // its scope, and the context values that the driver reads
	setup  string
}

func (c *call[R]) identity(values *ctxvalues.Source) identity {
	buf := buffers.Get().(*buffer)
	defer buf.release()
	buf.scope = c.scope.appendTo(buf.scope[:0])
	buf.b = append(binary.AppendUvarint(buf.b[:0], uint64(len(buf.scope))), buf.scope...)
	var verdict ctxvalues.Verdict
	buf.b, verdict = c.known.Append(buf.b, values)
	if verdict.Opaque != "" {
		return identity{}
	}
	return identity{caller: string(buf.b), setup: string(c.ownSetup().key)}
}

func groupKeyOf(buf *buffer, values []byte) string {
	if len(buf.scope) == 1 && len(values) == 0 {
		return "" // there is no scope either
	}
	buf.scope = binary.BigEndian.AppendUint32(append(buf.scope, values...), uint32(len(values)))
	return string(buf.scope)
}

func (c *call[R]) appendValues(ctx context.Context, buf *buffer) bool {
	values := c.values(ctx)
	if keyType := c.known.NeverShared(buf.b, &values); keyType != "" {
		c.Warnings.valueNeverShared(keyType)
		c.keptApart.Store(&keptApart{keyType, c.scope.given})
	}
	input, verdict := c.known.Append(buf.b, &values)
	buf.b = input
	c.local = c.local || verdict.Local
	if verdict.Opaque != "" {
		c.Warnings.opaqueValue(verdict.Opaque)
		return c.refuse(ReasonScope, verdict.Opaque)
	}
	return true
}

// keptApart describes a context key whose values keep differing.
type keptApart struct {
	keyType      string
	despiteScope bool
}

// keptApartBy returns the type of such a key, if one counts for the call.
func (c *call[R]) keptApartBy() string {
	if k := c.keptApart.Load(); k != nil && c.known != nil && !c.Text.Marker.Global && (k.despiteScope || !c.scope.given) {
		return k.keyType
	}
	return ""
}

// A buffer is scratch space for what is hashed.
type buffer struct {
	b, scope []byte
	hash     hash.Hash
}

var buffers = sync.Pool{New: func() any { return &buffer{hash: sha256.New()} }}

// sum hashes buf.b into key, which must be on the heap. sha256.Sum256 would need 200 bytes more of stack.
func (buf *buffer) sum(key *flight.Key) {
	buf.hash.Reset()
	buf.hash.Write(buf.b)
	buf.hash.Sum(key[:0])
}

// maxBuffer is the most room that a buffer keeps between calls.
const maxBuffer = 16 << 10

func (buf *buffer) release() {
	if cap(buf.b)+cap(buf.scope) <= maxBuffer {
		buffers.Put(buf)
	}
}
