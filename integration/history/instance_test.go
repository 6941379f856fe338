package history

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// An instance gets its DSNs in these.
const streamVariable, handleVariable = "HISTORY_STREAM_DSN", "HISTORY_HANDLE_DSN"

const callersPerHandle = 2

// hitKey is for a *bool that a read's event sets.
type hitKey struct{}

// runInstance is one process of a service, with one stream and a handle for each front end. It prints its ops until its
// input ends.
func runInstance() {
	stream, err := walcollapse.New(os.Getenv(streamVariable), walcollapse.Config{MaxLag: maxLag})
	if err != nil {
		log.Fatal(err)
	}
	cfg := sqlcollapse.Config{Changes: stream, OnQuery: func(ctx context.Context, e sqlcollapse.Event) {
		if hit, ok := ctx.Value(hitKey{}).(*bool); ok {
			*hit = e.Stream.Answered
		}
	}}
	ops := make(chan op, 1000)
	for _, frontEnd := range frontEnds {
		h, err := open(frontEnd, os.Getenv(handleVariable), cfg)
		if err != nil {
			log.Fatal(err)
		}
		name := fmt.Sprint(frontEnd, " of ", os.Getpid())
		for range callersPerHandle {
			go func() {
				for {
					ops <- perform(h, randomOp(name))
					time.Sleep(rand.N(2 * time.Millisecond))
				}
			}()
		}
	}
	go func() {
		for out := json.NewEncoder(os.Stdout); out.Encode(<-ops) == nil; {
		}
	}()
	_, _ = io.Copy(io.Discard, os.Stdin) // It ends with the test.
}

func pick[T any](from ...T) T { return from[rand.N(len(from))] }

func randomWrite(handle string) op {
	id := rand.N(tenants * rowsEach)
	return op{Handle: handle, Write: true, Tenant: tenantOf(id), Column: "id", Value: id}
}

func randomOp(handle string) op {
	o := randomWrite(handle)
	if rand.N(60) == 0 {
		return o
	}
	o.Write = false
	o.Level = pick("strict", "own-writes", "relaxed")
	o.Column = pick("id", "list", "")
	if o.Column == "list" {
		o.Value = rand.N(lists)
	}
	return o
}

// perform fills in the outcome of o.
func perform(h handle, o op) op {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), hitKey{}, &o.Hit), rig.Patience)
	defer cancel()
	query, args := o.query()
	if o.Write {
		query = writeSQL(o.Tenant)
	}
	var err error
	o.Start = time.Now()
	o.Versions, err = h.send(ctx, o.Tenant, query, args...)
	o.End = time.Now()
	if err != nil {
		o.Err = err.Error()
		time.Sleep(10 * time.Millisecond) // The server may be down.
	}
	return o
}
