package changes

import (
	"context"
	"time"
)

// MinWait is the least time for which a call is willing to wait for CatchUp. Only tests change it, before they open a handle.
var MinWait = 5 * time.Millisecond

// A Source follows the changes of one database, for any number of handles. It is safe for concurrent use.
type Source interface {
	// Listen tells l of all that happens until stop is called. If a Period is running, it begins with that.
	Listen(l Listener) (stop func())

	// CatchUp waits until the listeners have been told that they have all the rows which changed before t. It reports
	// false as soon as that cannot be done quickly, or when ctx ends. All who wait share the round trips.
	CatchUp(ctx context.Context, t time.Time) bool

	// Watch makes p end when the definition of one of these changes, or the rights to it. A plan that was made before
	// they were watched may be out of date.
	Watch(ctx context.Context, p *Period, objects Objects) error

	Status() Status
}

// A Listener is one handle's end of a Source. Its methods are called one at a time, and must not wait for the Source.
type Listener interface {
	// Begin says that nothing from before can be trusted. From now on every change that a query cannot see yet will come
	// to Changed. p is nil while the stream is down.
	Begin(p *Period)

	// Changed must not keep or change b.
	Changed(b *Batch)

	// CaughtUp says that Changed has had every change that a query could see at the time rows, and that the watched
	// objects were still the same at the time schema. Neither time goes back within a Period.
	CaughtUp(rows, schema time.Time)
}

// A Period is a time in which the stream has no gap, and the watched objects stay the same.
type Period struct {
	Server      string // the answer to ServerQuestion
	Publication string
	MaxLag      time.Duration
}

// ServerFields are equal only for two connections to one database on one running server. A standby has its primary's
// identifier, also once it is promoted, but not its time of start.
const ServerFields = `extract(epoch FROM pg_catalog.pg_postmaster_start_time()), pg_catalog.current_database()`

// ServerQuestion returns ServerFields as one text.
const ServerQuestion = `SELECT /* sqlcollapse asks */ pg_catalog.concat_ws(',', ` + ServerFields + `)`

// Objects are what a plan rests on, by their OIDs. Roles, functions, types and publications are always watched.
type Objects struct {
	Relations []uint32 // tables, partitions, their parents, and views
	Schemas   []uint32 // of the search path, where a new relation could take the place of one with the same name

	// Uncached says that no result is cached by the plan, so only a lasting change of definition matters. Before one is
	// cached, Watch must be called again without it. That ends the Period if there has been any other change meanwhile.
	Uncached bool
}

// An Object is the definition of a relation. With a schema, it is whatever has that relation's name in the schema.
type Object struct{ Relation, Schema uint32 }

// NotIn lists the objects that are not keys of watched.
func NotIn[V any](watched map[Object]V, objects Objects) []Object {
	var missing []Object
	schemas := append([]uint32{0}, objects.Schemas...)
	for _, relation := range objects.Relations {
		for _, schema := range schemas {
			o := Object{relation, schema}
			if _, ok := watched[o]; !ok {
				missing = append(missing, o)
			}
		}
	}
	return missing
}

// Status describes a Source. The public Stats has the documentation.
type Status struct {
	Following bool
	Problem   string // why it is not following; empty while it is starting
	Remedy    string // the SQL or the setting that cures Problem, if there is one

	Rows       int64 // that it has read
	Statements int64 // that it has sent
	Restarts   int64
}
