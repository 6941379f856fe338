package debugpage

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

const maxWrites = 200

// A write is a statement that may change rows. Its field names are those of the JSON.
type write struct {
	identity
	Tables string
	Tags   string // of its comment

	Calls           int64
	WithContextTags int64 // calls that had tags from WithTags
}

// writes lists the first maxWrites statements that write. Its zero value is ready for concurrent use.
type writes struct {
	mu      sync.RWMutex
	all     map[writeKey]*write
	more    bool
	writeAt map[string]time.Time // by table
}

// A writeKey has the tags, so that a copy of a statement that lacks them shows.
type writeKey struct {
	identity
	tags string
}

func (ws *writes) record(_ context.Context, event sqlcollapse.Event) {
	key := writeKey{identityOf(&event), event.Tags}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.all[key]
	if w == nil && len(ws.all) == maxWrites {
		ws.more = true
		return
	}
	if ws.all == nil {
		ws.all = make(map[writeKey]*write)
		ws.writeAt = make(map[string]time.Time)
	}
	if w == nil {
		w = &write{identity: key.identity, Tables: event.Tables, Tags: event.Tags}
		ws.all[key] = w
	}
	w.Calls++
	w.WithContextTags += one(event.ContextTags > 0)
	now := time.Now()
	for table := range eachTable(w.Tables) {
		ws.writeAt[table] = now
	}
}

// eachTable takes an event's Tables. It gives an empty name if there are none.
func eachTable(tables string) iter.Seq[string] { return strings.SplitSeq(tables, ", ") }

// since reports whether one of the tables has been written to since then.
func (ws *writes) since(then time.Time, tables string) bool {
	ws.mu.RLock()
	defer ws.mu.RUnlock()
	for table := range eachTable(tables) {
		if table != "" && !ws.writeAt[table].Before(then) {
			return true
		}
	}
	return false
}

func (ws *writes) reset() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = nil
	ws.writeAt = nil
	ws.more = false
}

// list returns the most frequent first.
func (ws *writes) list() (_ []write, more bool) {
	ws.mu.RLock()
	defer ws.mu.RUnlock()
	list := make([]write, 0, len(ws.all))
	for _, w := range ws.all {
		list = append(list, *w)
	}
	slices.SortFunc(list, func(a, b write) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Statement, b.Statement), cmp.Compare(a.Tags, b.Tags))
	})
	return list, ws.more
}
