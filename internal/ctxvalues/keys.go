// Package ctxvalues finds out which context values the driver reads, since those can decide a query's rows: a
// hook may take the tenant from the context and set it on the connection.
//
// A result answers a call only if the call has the same values under the keys that the driver read. [Keys] learns
// those keys, a [List] of them puts a call's values into the call's key, and a [Watch] covers the execution during
// which a key is read for the first time.
package ctxvalues

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// A phase says when the driver read a value.
type phase uint8

const (
	session   phase = iota // while dialling or resetting a connection
	begin                  // while beginning a transaction that was held back
	statement              // while preparing, querying or reading rows
)

const (
	// maxKeys bounds the list against a driver that makes up a key for each call. A result that depends on a key
	// beyond it is checked against each waiter, and is never cached.
	maxKeys = 256

	unlisted = math.MaxInt
)

// A key is a context key that the driver has read in one phase.
type key struct {
	key    any
	phase  phase
	index  int    // in List.all, or unlisted
	counts bool   // its value can decide rows
	id     []byte // tells it from the other keys
	local  bool   // id means nothing to another process
	spread spread
}

func (k *key) typeName() string { return fmt.Sprintf("%T", k.key) }

// A List is the keys that were known at one moment. It never changes.
type List struct {
	all     []*key // in the order in which they were learnt
	counted []*key // ordered by id, which is the same in every process
}

func (l *List) find(ctxKey any, p phase) *key {
	for _, k := range l.all {
		// Only comparable keys are listed, so this cannot panic.
		if k.phase == p && k.key == ctxKey {
			return k
		}
	}
	return nil
}

func (l *List) has(k *key) bool { return k.index < len(l.all) }

// Keys learns the keys that one database's driver reads. It is safe for concurrent use.
type Keys struct {
	ignore func(key any) bool
	list   atomic.Pointer[List]
	mu     sync.Mutex // held while the list is replaced
}

// NewKeys returns Keys for which those that ignore names never count.
func NewKeys(ignore func(key any) bool) *Keys {
	ks := &Keys{ignore: ignore}
	ks.list.Store(new(List))
	return ks
}

// List returns the keys known now.
func (ks *Keys) List() *List { return ks.list.Load() }

func (ks *Keys) learn(ctxKey any, p phase) *key {
	if k := ks.List().find(ctxKey, p); k != nil {
		return k
	}
	k := &key{key: ctxKey, phase: p, index: unlisted}
	if !reflect.ValueOf(ctxKey).Comparable() || ctxKey == nil {
		return k // context.WithValue refuses such a key
	}
	// Tracers read OpenTelemetry's baggage with every statement. A session hook reads it to find the tenant.
	k.counts = (!isInfrastructure(ctxKey) || p == session && isBaggage(ctxKey)) && !ks.ignore(ctxKey)

	ks.mu.Lock()
	defer ks.mu.Unlock()
	old := ks.List()
	if known := old.find(ctxKey, p); known != nil {
		return known
	}
	k.name(old)
	if len(old.all) == maxKeys {
		return k
	}
	k.index = len(old.all)
	list := &List{all: append(slices.Clip(old.all), k), counted: old.counted}
	if k.counts {
		list.counted = append(slices.Clip(old.counted), k)
		slices.SortFunc(list.counted, func(a, b *key) int { return bytes.Compare(a.id, b.id) })
	}
	ks.list.Store(list)
	return k
}

// name gives k an id that no key of others has. A pointer has no name that another process would know, and
// neither has the second of two types that were declared alike in different functions.
func (k *key) name(others *List) {
	id, plain := argkey.AppendPlain([]byte{'k', byte(k.phase)}, k.key)
	if plain && !slices.ContainsFunc(others.all, func(o *key) bool { return bytes.Equal(o.id, id) }) {
		k.id = id
		return
	}
	k.id, k.local = binary.AppendUvarint([]byte{'l'}, uint64(len(others.all))), true
}

// infrastructure lists the packages whose keys never count: those of the standard library that have any, and
// OpenTelemetry's. A path without a dot would not do as a test, since an application's module can have one too.
var infrastructure = []string{
	"context", "crypto", "database/sql", "internal", "log", "net", "os", "runtime", "go.opentelemetry.io",
}

func isInfrastructure(ctxKey any) bool {
	t := reflect.TypeOf(ctxKey)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return ctxKey == cancelKey || slices.ContainsFunc(infrastructure, func(path string) bool {
		rest, ok := strings.CutPrefix(t.PkgPath(), path)
		return ok && (rest == "" || rest[0] == '/')
	})
}

func isBaggage(ctxKey any) bool {
	path := reflect.TypeOf(ctxKey).PkgPath()
	return strings.HasPrefix(path, "go.opentelemetry.io/") && strings.HasSuffix(path, "/baggage")
}
