package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/fakefleet"
)

const (
	taggedRead  = "/* sqlcollapse max-age=1h tag=user:$1 */ SELECT version FROM users WHERE id = $1"
	taggedWrite = "/* sqlcollapse tag=user:$1 */ UPDATE users SET version = version + 1 WHERE id = $1"
)

// A fleetSim is instances that write and read a few users' versions, while messages between them get lost.
type fleetSim struct {
	front
	t      *testing.T
	server fakefleet.Server

	mu       sync.Mutex
	luck     dice
	versions map[int64]int64
	made     []int64 // the version that each write made, by its number; 0 until it commits
	writes   []returnedWrite
	deaf     map[int]time.Time // until when a listener hears nothing
	late     int               // reads that missed a write, as they may
}

type returnedWrite struct {
	by          *instance
	id, version int64
	at          time.Time
}

type instance struct {
	db      *database
	c       collapser
	started time.Time
}

func TestFleetSimulation(t *testing.T) { eachFront(t, testFleetSimulation) }

func testFleetSimulation(t *testing.T, f front) {
	late, cached := 0, int64(0)
	for seed := range uint64(sized(200, 30)) {
		synctest.Test(t, func(t *testing.T) {
			s := &fleetSim{front: f, t: t, luck: dice{rand.New(rand.NewPCG(seed, 3))}, versions: map[int64]int64{}, deaf: map[int]time.Time{}}
			cached += s.run(dice{rand.New(rand.NewPCG(seed, 4))})
			late += s.late
		})
		if t.Failed() {
			t.Fatalf("seed %d failed", seed)
		}
	}
	if late == 0 || cached == 0 {
		t.Errorf("%d reads were behind and %d were kept results, so the checks showed nothing", late, cached)
	}
}

func (s *fleetSim) run(d dice) (cached int64) {
	s.server.Cut = func(listener int) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return time.Now().Before(s.deaf[listener])
	}
	s.server.Lost = func(int) bool { return s.roll().percent(30) }
	instances := []*instance{s.start(), s.start()}
	var wg sync.WaitGroup
	for range 300 {
		time.Sleep(d.upTo(40 * ms))
		in, id, own := pick(d, instances...), int64(d.IntN(3)), d.fork()
		switch n := d.IntN(100); {
		case n < 82:
			wg.Go(func() { s.read(in, id, own) })
		case n < 96:
			wg.Go(func() { s.write(in, id, own) })
		case n < 97:
			instances = append(instances, s.start())
		default:
			s.mu.Lock()
			s.deaf[d.IntN(len(instances))] = time.Now().Add(d.upTo(3 * sec))
			s.mu.Unlock()
		}
	}
	wg.Wait()
	for _, in := range instances {
		cached += in.c.Stats().Cached
		_ = in.db.Close()
	}
	return cached
}

func (s *fleetSim) roll() dice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.luck.fork()
}

func (s *fleetSim) start() *instance {
	commit := func(id, write int64) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.versions[id]++
		s.made[write] = s.versions[id]
	}
	fake := &fakedb.DB{
		Handle: func(ctx context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			id := call.Args[0].Value.(int64)
			if call.Exec {
				write := call.Args[1].Value.(int64)
				call.Conn.Session = func() { commit(id, write) }
				if !call.Conn.InTx {
					commit(id, write)
				}
			}
			s.mu.Lock()
			version := s.versions[id]
			s.mu.Unlock()
			return fakedb.Row(version), sleep(ctx, pick(s.roll(), ms, 20*ms, 20*ms, 1500*ms))
		},
		OnCommit: func(c *fakedb.Conn) error {
			c.Session.(func())()
			return pick[error](s.roll(), nil, shutdown) // an error leaves the outcome unknown
		},
	}
	in := &instance{started: time.Now()}
	in.db, in.c = s.open(s.t, fake, sc.Config{Fleet: s.server.Member()})
	return in
}

func (s *fleetSim) write(in *instance, id int64, d dice) {
	s.mu.Lock()
	number := len(s.made)
	s.made = append(s.made, 0)
	s.mu.Unlock()
	const numbered = " AND $2 >= 0"
	if d.percent(50) {
		_, _ = in.db.Exec(taggedWrite+numbered, id, number)
	} else if tx, err := in.db.Begin(); err == nil {
		_, _ = tx.ExecContext(sc.WithTags(bg, fmt.Sprint("user:", id)), update+" WHERE id = $1"+numbered, id, number)
		time.Sleep(d.upTo(50 * ms))
		_ = pick(d, tx.Commit, tx.Commit, tx.Rollback)()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = append(s.writes, returnedWrite{in, id, s.made[number], time.Now()})
}

func (s *fleetSim) read(in *instance, id int64, d dice) {
	s.mu.Lock()
	before, began := s.writes, time.Now()
	s.mu.Unlock()
	ctx := pick(d, bg, bg, bg, allow(sc.Local()), sc.WithTags(bg, "another"))
	var got int64
	if err := in.db.QueryRowContext(ctx, taggedRead, id).Scan(&got); err != nil {
		s.t.Error(err)
	}
	for _, w := range before {
		switch {
		case w.id != id || got >= w.version:
		case w.by == in:
			s.t.Errorf("an instance read version %d after its own write of %d", got, w.version)
		case in.started.After(w.at):
			s.t.Errorf("an instance that started after the write of %d read %d", w.version, got)
		case began.Sub(w.at) > sec:
			s.t.Errorf("version %d was read %v after the write of %d", got, began.Sub(w.at), w.version)
		default:
			s.mu.Lock()
			s.late++
			s.mu.Unlock()
		}
	}
}
