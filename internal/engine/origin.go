package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/sqlcollapse/sqlcollapse/internal/outage"
)

// An origin is a hash of the database and role that made a result. A result in the fleet begins with originPrefix and
// its origin, and answers only calls that have the same. The zero origin is that of a server which would not say.
type origin [16]byte

// originPrefix is no version of an encoded result, so a release that does not know it takes the result for a miss.
const originPrefix = "\x00origin 1\n"

func originOf(identity []string) (o origin) {
	var input []byte
	for _, part := range identity {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	copy(o[:], sum[:])
	return o
}

// label returns an encoded result with o in front.
func (o origin) label(result []byte) []byte {
	return bytes.Join([][]byte{[]byte(originPrefix), o[:], result}, nil)
}

// open undoes label, and reports false if the result has another origin. One from an older release has none.
func (o origin) open(data []byte) (result []byte, ok bool) {
	labelled, hasOrigin := bytes.CutPrefix(data, []byte(originPrefix))
	if !hasOrigin {
		return data, true
	}
	return bytes.CutPrefix(labelled, o[:])
}

const maxOrigins = 16384

// origins holds the origin by session, since a hook may choose the role by the tenant.
type origins struct {
	mu        sync.RWMutex
	bySession map[string]origin
}

// globalSession stands for the session of a global statement. No SessionID is like it.
const globalSession = "\xffglobal"

func (all *origins) get(session string) (origin, bool) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	o, found := all.bySession[session]
	return o, found
}

func (all *origins) put(session string, o origin) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.bySession == nil || len(all.bySession) == maxOrigins {
		all.bySession = make(map[string]origin)
	}
	all.bySession[session] = o
}

// findOrigin sets x.origin, and asks the server if it is not known yet. It reports false if it cannot be had now.
func (x *execution[R]) findOrigin(ctx context.Context) bool {
	if x.catalog == nil {
		return true
	}
	var found bool
	x.origin, found = x.origins.get(x.session)
	if found {
		return true
	}
	via := asker(x.query)
	if x.tx != nil && x.tx.conn.Connected() { // where the setup may have changed the role
		if !x.hasRoom() {
			return false
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, x.catalog.Patience())
		defer cancel()
		via = x.backend
	}
	sent := false
	progress := &questionProgress{watch: &x.watch, sending: func() { sent = true }}
	identity, err := x.catalog.Identity(ctx, x.text.Marker.Global, func(ctx context.Context, sql string) (Table, error) {
		return ask(ctx, via, progress, sql)
	})
	switch {
	case err == nil:
		x.origin = originOf(identity)
	case !sent || outage.Is(err) || ctx.Err() != nil:
		return false
	}
	if x.text.Marker.Global || !x.watch.Findings().ChangesKey() {
		x.origins.put(x.session, x.origin)
	}
	return true
}
