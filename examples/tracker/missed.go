package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/sqlcollapse/sqlcollapse"
)

const missedPath = "/debug/missed-evictions"

// A checker is a sqlcollapse.Connector or a pgxcollapse.Pool.
type checker interface {
	WaitForChecks(context.Context) error
	MissedEvictions() []sqlcollapse.MissedEviction
}

// serveMissedEvictions answers with none if source is not a checker, as in the bare variant.
func serveMissedEvictions(source any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var missed []sqlcollapse.MissedEviction
		if c, ok := source.(checker); ok && c.WaitForChecks(r.Context()) == nil {
			missed = c.MissedEvictions()
		}
		_ = json.NewEncoder(w).Encode(missed) // it fails only if the client has left
	}
}

// missedEvictions returns what sqlcollapse itself has found in the instances.
func (d *deployment) missedEvictions(ctx context.Context) (all []sqlcollapse.MissedEviction, _ error) {
	for _, p := range d.instances {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url+missedPath, nil)
		if err != nil {
			return nil, err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return nil, err
		}
		var missed []sqlcollapse.MissedEviction
		err = json.NewDecoder(response.Body).Decode(&missed)
		response.Body.Close()
		if err != nil {
			return nil, err
		}
		all = append(all, missed...)
	}
	return all, nil
}

func printMissedEvictions(out io.Writer, missed []sqlcollapse.MissedEviction) {
	var count int64
	for _, m := range missed {
		count += m.Count
	}
	fmt.Fprintf(out, "sqlcollapse itself reported %d missed evictions.\n", count)
}
