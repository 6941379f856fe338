package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A key is a name of tables and views, or of functions, in whatever schemas.
type key struct {
	isFunction bool
	name       string
}

// allFunctions is the key of the list of the users' functions on PostgreSQL. It tells without a question whether u.name
// or lower(x) can be a call of one.
var allFunctions = key{isFunction: true}

// An entry is what is known about a key.
type entry struct {
	facts      facts
	askedAt    time.Duration
	generation int
	changedAt  clock.Instant
	usedAt     atomic.Int64 // a time.Duration
}

// facts sum up all that has one name.
type facts struct {
	traits
	uses      []use
	functions map[string]arity // only for allFunctions
}

type traits struct {
	exists    bool
	ambiguous bool // more than one schema has a table or view of the name

	byRole     string // what in a table lets the role decide its rows, such as "a row policy"
	unreadable bool   // it is a view whose text the role may not read

	mayChange  bool   // it is a function that is volatile, or whose body cannot be read
	usersOwn   bool   // it is a function that might read anything
	onlySchema string // of a function, if just one has it
}

// A use is a Ref in a view, a policy or a function.
type use struct {
	sqltext.Ref
	place string // such as "view jobs"

	// onPath says that the function is in the schema of the view or on the search path. The server does not keep
	// how the call was spelt, so an entry of ReadOnlyFuncs with or without the schema will do.
	onPath bool
}

// someSchema stands for a schema's name where that decides nothing. The copies of one definition in thousands of schemas
// then have the same uses, which are kept once.
const someSchema = "some schema"

// An arity says whether a function can be called as value.name.
type arity uint8

const (
	takesOther arity = iota
	takesOneValue
	takesOneRow
)

// An answer has the facts for the keys that were asked about, and for others that they lead to.
type answer map[key]*facts

func (a answer) of(k key) *facts {
	if a[k] == nil {
		a[k] = new(facts)
	}
	return a[k]
}

func (f *facts) addRefs(place string, refs []sqltext.Ref) {
	for _, ref := range refs {
		f.add(use{Ref: ref, place: place})
	}
}

// add copies the names, so that the entry does not hold on to a whole definition.
func (f *facts) add(u use) {
	u.Name = strings.Clone(u.Name)
	u.Schema = strings.Clone(u.Schema)
	f.uses = append(f.uses, u)
}

// sort must come before a is stored. It can take long, so it is not done under the lock.
func (a answer) sort() {
	for _, f := range a {
		f.sort()
	}
}

// sort puts the uses in an order that does not depend on the server's, and drops those that repeat.
func (f *facts) sort() {
	slices.SortStableFunc(f.uses, func(a, b use) int {
		return cmp.Or(
			cmp.Compare(a.place, b.place), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Schema, b.Schema), compareBools(a.onPath, b.onPath),
		)
	})
	f.uses = slices.Clone(slices.Compact(f.uses))
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

func (f *facts) equal(g *facts) bool {
	return f.traits == g.traits && slices.Equal(f.uses, g.uses) && maps.Equal(f.functions, g.functions)
}

func (f *facts) mayWrite() bool {
	return f.unreadable || f.mayChange || slices.ContainsFunc(f.uses, func(u use) bool {
		return u.Kind == sqltext.RefCall || u.Kind == sqltext.RefDenied || u.Kind == sqltext.RefKeyword
	})
}
