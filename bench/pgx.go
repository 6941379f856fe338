package main

import (
	"fmt"
	"slices"
	"time"
)

// The workloads of pgxcollapse. No two reads are the same in any of them, so nothing is gained by sharing.

// A link is how far away the server is.
type link struct {
	suffix, title string
	delay         time.Duration
}

var (
	loopback = link{"", "on loopback", 0}
	delayed  = link{"-1ms", "1 ms away", time.Millisecond}
)

// A readKind is how the application makes a point read.
type readKind struct {
	name, title string
	marked      bool
	inTx        bool
}

var (
	unmarkedRead = readKind{name: "unmarked", title: "an unmarked read"}
	plainRead    = readKind{name: "read", title: "a marked read", marked: true}
	tenantRead   = readKind{name: "tenant", title: "a tenant's transaction with one read", marked: true, inTx: true}
)

func pgxDistinct(s size, l link, kind readKind, goal float64) workload {
	const clients = 256
	plain, batched, collapsed := pgxContenders(l, kind)
	return workload{
		name:       "pgx-many-" + kind.name + l.suffix,
		title:      fmt.Sprintf("%d clients with keys of their own, %s, %s", clients, kind.title, l.title),
		rounds:     9,
		contenders: []contender{plain, batched, collapsed},
		metrics:    []metric{throughput, readP99, allocsPerCall},
		base:       plain.name,
		targets: []target{
			compared(collapsed, plain, throughput, atLeast, goal),
			compared(collapsed, plain, readP99, atMost, 1),
		},
		query: pointQuery,
		prepare: func(c *client) turn {
			steps, latencies := c.ownKeys(max(s.count(clients), 2*defaultConns)), make([][]time.Duration, clients)
			for i, step := range steps {
				steps[i] = func() error {
					defer func(start time.Time) { latencies[i] = append(latencies[i], time.Since(start)) }(time.Now())
					return step()
				}
			}
			return func() (sample, error) {
				if _, err := loop(0, steps); err != nil { // pgxpool pings the connections that other turns left idle
					return nil, err
				}
				for i := range latencies {
					latencies[i] = latencies[i][:0]
				}
				watch := c.stopwatch()
				calls, err := loop(s.time(500*time.Millisecond), steps)
				measured, all := watch.stop(calls), slices.Concat(latencies...)
				slices.Sort(all)
				measured[readP99] = float64(all[len(all)*99/100])
				return measured, err
			}
		},
	}
}

func pgxLone(s size, l link, kind readKind, goal float64) workload {
	plain, _, collapsed := pgxContenders(l, kind)
	return workload{
		name:       "pgx-one-" + kind.name + l.suffix,
		title:      fmt.Sprintf("one client, %s, %s", kind.title, l.title),
		rounds:     serialRounds,
		contenders: []contender{plain, collapsed},
		metrics:    []metric{throughput, allocsPerCall, bytesPerCall},
		base:       plain.name,
		targets:    []target{compared(collapsed, plain, throughput, atLeast, goal)},
		query:      pointQuery,
		prepare: func(c *client) turn {
			return c.repeat(s, eachKey(s, c.get))
		},
	}
}
