package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// The shares of the time spent waiting for locks that fall to the worst package of each kind.
var (
	ourLocks   = metric{"our worst locks", percent}
	otherLocks = metric{"others' worst", percent}
)

// distinct runs on the null driver, where there is nothing to wait for but locks, and with a connection for
// each client. The mutex profile is on for all its contenders.
func distinct(s size) workload {
	const clients = 64
	return workload{
		name:   "distinct",
		title:  fmt.Sprintf("%d clients that each read keys of their own, on the null driver", clients),
		rounds: 9,
		contenders: []contender{
			otel, flightDo, flightChan, sturdyPassthrough, groupUncached, ours, oursByName, floor,
		},
		metrics: []metric{throughput, allocsPerCall, executionsPerRead, ourLocks, otherLocks},
		base:    floor.name,
		targets: []target{{
			name:   ours.name + ", share of lock waits, ours − others'",
			figure: of(ours.name, ourLocks).minus(of(ours.name, otherLocks)),
			unit:   percent, relation: atMost,
		}},
		query:  pointQuery,
		onNull: true,
		conns:  clients,
		prepare: func(c *client) turn {
			steps := c.ownKeys(clients)
			total := waits{}
			return func() (sample, error) {
				defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
				runtime.GC()
				before, watch := lockWaits(), c.stopwatch()
				calls, err := loop(s.time(200*time.Millisecond), steps)
				measured, during := watch.stop(calls), lockWaits()
				for pkg := range during {
					during[pkg] -= before[pkg]
					total[pkg] += during[pkg]
				}
				measured[ourLocks], measured[otherLocks] = during.worst()
				c.note = total.leaders()
				return measured, err
			}
		},
	}
}

// ownKeys returns a step for each client, which reads keys that no other does.
func (c *client) ownKeys(clients int) []func() error {
	steps := make([]func() error, clients)
	for i := range steps {
		n := 0
		steps[i] = func() error {
			n = (n + 1) % (products / clients)
			_, err := c.get(context.Background(), int64(n*clients+i))
			return err
		}
	}
	return steps
}

// waits holds the time spent waiting for locks, by the package that held them. A package's locks count as
// one, since the profile tells where a lock was released and not which it was.
type waits map[string]int64

// lockWaits reads the mutex profile, which only ever grows.
func lockWaits() waits {
	var records []runtime.BlockProfileRecord
	n, ok := runtime.MutexProfile(nil)
	for !ok {
		records = make([]runtime.BlockProfileRecord, n+50)
		n, ok = runtime.MutexProfile(records)
	}
	w := waits{}
	for _, r := range records[:n] {
		w[holder(r.Stack())] += r.Cycles
	}
	return w
}

// holder returns the first package on the stack that is not the lock's own implementation.
func holder(stack []uintptr) string {
	frames := runtime.CallersFrames(stack)
	for {
		frame, more := frames.Next()
		if pkg := packageOf(frame.Function); !more || pkg != "sync" && pkg != "internal/sync" {
			return pkg
		}
	}
}

func packageOf(function string) string {
	function, _, _ = strings.Cut(function, "[") // type arguments may hold other paths
	last := strings.LastIndex(function, "/") + 1
	name, _, _ := strings.Cut(function[last:], ".")
	return function[:last] + name
}

var ourModule = reflect.TypeFor[sqlcollapse.Config]().PkgPath()

// isOurs includes otter, which the library brings in.
func isOurs(pkg string) bool {
	return strings.HasPrefix(pkg, ourModule) || strings.HasPrefix(pkg, "github.com/maypok86/otter")
}

func (w waits) share(pkg string) float64 {
	var total int64
	for _, cycles := range w {
		total += cycles
	}
	return float64(w[pkg]) / float64(max(1, total))
}

func (w waits) worst() (ours, others float64) {
	for pkg := range w {
		if isOurs(pkg) {
			ours = max(ours, w.share(pkg))
		} else {
			others = max(others, w.share(pkg))
		}
	}
	return ours, others
}

// leaders names the packages that have a hundredth of the waits or more.
func (w waits) leaders() string {
	var parts []string
	for _, pkg := range slices.SortedFunc(maps.Keys(w), func(a, b string) int { return cmp.Compare(w[b], w[a]) }) {
		if w.share(pkg) >= 0.01 {
			parts = append(parts, strings.Replace(pkg, ourModule, "sqlcollapse", 1)+" "+percent.format(w.share(pkg)))
		}
	}
	if parts == nil {
		return ""
	}
	return "lock waits in " + strings.Join(parts, ", ")
}
