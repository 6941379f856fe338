package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
)

// The workloads in which a crowd asks for one row at one moment.

func stampede(s size) workload {
	callers := s.count(1000)
	return workload{
		name:   "stampede",
		title:  fmt.Sprintf("%s callers, one %s query on PostgreSQL, %d connections", commas(callers), nanoseconds.format(float64(slowTime)), defaultConns),
		rounds: 30,
		contenders: []contender{
			bare.seldom(), otel.seldom(), oursByName.seldom(), flightDo, sturdy, group, ours, floor,
		},
		metrics: []metric{lastDone, executions, allocsPerCall, bytesPerCall},
		base:    floor.name,
		targets: []target{
			capped(ours, executions, 1),
			compared(ours, flightDo, lastDone, atMost, 1.25),
			compared(ours, floor, lastDone, atMost, 1.10),
		},
		query:   slowQuery,
		blocks:  true,
		prepare: allAtOnce(callers),
	}
}

// largeStampede leaves out those that execute for every caller, or for every tenth: they would take minutes.
func largeStampede(s size, thousands, rounds int) workload {
	callers := s.count(thousands * 1000)
	return workload{
		name:       fmt.Sprintf("stampede-%dk", thousands),
		title:      fmt.Sprintf("the stampede with %s callers", commas(callers)),
		rounds:     rounds,
		contenders: []contender{flightDo, sturdy, group, ours, floor},
		metrics:    []metric{timePerCall, lastDone, executions, allocsPerCall, bytesPerCall},
		base:       floor.name,
		targets:    []target{compared(ours, floor, timePerCall, atMost, 1.3)},
		query:      slowQuery,
		blocks:     true,
		prepare:    allAtOnce(callers),
	}
}

// waiter has no more callers than there are idle connections, so none is opened or closed.
func waiter(s size) workload {
	return workload{
		name:       "waiter",
		title:      "what a waiter allocates for a one-row result, on the null driver",
		rounds:     15,
		contenders: []contender{flightDo, flightChan, sturdy, group, ours, floor},
		metrics:    []metric{allocsPerCall, bytesPerCall, executions},
		base:       floor.name,
		targets:    []target{addedAllocs(ours, 4)},
		query:      slowQuery,
		onNull:     true,
		blocks:     true,
		prepare:    allAtOnce(s.count(freeIdle)),
	}
}

// allAtOnce starts the callers, and then times them from the moment it lets them go. Each turn asks for
// another product, so that the caches start cold.
func allAtOnce(callers int) func(*client) turn {
	return func(c *client) turn {
		var next int64
		return func() (sample, error) {
			ctx, id := context.Background(), next%products
			next += 2

			var ready, done sync.WaitGroup
			gate, errs := make(chan struct{}), make([]error, callers)
			ready.Add(callers)
			for i := range callers {
				done.Go(func() {
					ready.Done()
					<-gate
					_, errs[i] = c.get(ctx, id)
				})
			}
			ready.Wait()
			runtime.GC()
			// pgx pings a connection that has been idle for a second, as this one was during the others' turns.
			_, err := c.get(ctx, id+1)

			watch := c.stopwatch()
			close(gate)
			done.Wait()
			return watch.stop(callers), cmp.Or(err, cmp.Or(errs...))
		}
	}
}
