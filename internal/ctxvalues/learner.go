package ctxvalues

import (
	"context"
	"sync/atomic"
)

// A Learner is a context for a session hook that changes no value, and only notes the keys that are read.
type Learner struct {
	context.Context
	keys  *Keys
	phase phase
	read  atomic.Uint64
}

// Learn returns a Learner with the values of ctx.
func (ks *Keys) Learn(ctx context.Context) *Learner { return &Learner{Context: ctx, keys: ks} }

// LearnBegin is Learn for beginning a transaction.
func (ks *Keys) LearnBegin(ctx context.Context) *Learner {
	return &Learner{Context: ctx, keys: ks, phase: begin}
}

// Value implements [context.Context].
func (l *Learner) Value(ctxKey any) any {
	if ctxKey != cancelKey {
		if k := l.keys.learn(ctxKey, l.phase); k.counts {
			l.read.Or(1 << min(k.index, 63))
		}
	}
	return l.Context.Value(ctxKey)
}

// Read returns the keys that have been read and that count.
func (l *Learner) Read() KeySet { return KeySet(l.read.Load()) }

// A KeySet has a bit for each of the first keys that were learnt. The last bit stands for any of the others.
type KeySet uint64

// Covers reports whether s surely has every key of other.
func (s KeySet) Covers(other KeySet) bool { return other&^(s&^(1<<63)) == 0 }
