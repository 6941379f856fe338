package rediscollapse

import (
	"cmp"
	"database/sql"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A site is workers, their PostgreSQL database and their Redis.
type site struct {
	observer
	settings
	db      *sql.DB
	gate    *sql.Conn
	workers []*worker
}

// counted numbers its executions, and waits while the gate is shut.
const schema = `
	CREATE SEQUENCE executions;
	CREATE FUNCTION counted(seconds float8) RETURNS bigint LANGUAGE plpgsql AS $$
	DECLARE n bigint := nextval('executions');
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1), pg_sleep(seconds);
		RETURN n;
	END $$;
	CREATE TABLE register AS SELECT 0 AS value`

const counted = "/* sqlcollapse */ SELECT counted(0)"

func newSite(t testing.TB, workers int, s settings) *site {
	t.Helper()
	if s.Redis == nil {
		s.Redis = []string{testserver.Redis(t).Addr}
	}
	s.DSN, s.Lease, s.Timeout = testserver.Postgres(t), cmp.Or(s.Lease, never), cmp.Or(s.Timeout, never)
	db, err := sql.Open("pgx", s.DSN)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(schema)
	check(t, err)
	gate, err := db.Conn(t.Context())
	check(t, err)
	t.Cleanup(func() { gate.Close() })

	st := &site{observer: observe(t, s.Redis...), settings: s, db: db, gate: gate}
	for range workers {
		st.workers = append(st.workers, startWorker(t, s))
	}
	for _, w := range st.workers {
		w.stats()
	}
	st.awaitSubscribers(workers)
	return st
}

func (s *site) shut() { s.onGate("SELECT pg_advisory_lock(1)") }
func (s *site) open() { s.onGate("SELECT pg_advisory_unlock(1)") }

func (s *site) onGate(query string) {
	_, err := s.gate.ExecContext(s.t.Context(), query)
	check(s.t, err)
}

// executions is the database's own count.
func (s *site) executions() (n int) {
	check(s.t, s.db.QueryRow("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM executions").Scan(&n))
	return n
}

func (s *site) awaitExecutions(want int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprint("there are ", want, " executions"), func() bool { return s.executions() == want })
}

// scripts returns how many the workers have sent. The fleet sends nothing else for a flight.
func (s *site) scripts() (sum int) {
	for _, c := range sendAll(s.workers, order{}) {
		sum += int(receive(s.t, "a report", c).Scripts)
	}
	return sum
}

func sendAll(workers []*worker, o order) (reports []<-chan report) {
	for _, w := range workers {
		reports = append(reports, w.send(o))
	}
	return reports
}

func TestStampede(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testserver.TB) []string{
		"redis":   func(t testserver.TB) []string { return []string{testserver.Redis(t).Addr} },
		"valkey":  func(t testserver.TB) []string { return []string{testserver.Valkey(t).Addr} },
		"cluster": func(t testserver.TB) []string { return testserver.Addrs(testserver.RedisCluster(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			const processes, callers = 10, 100
			s := newSite(t, processes, settings{Redis: start(t)})
			for round := 1; round <= 3; round++ { // each has its own key, and so reaches other nodes of a cluster
				before := s.scripts()
				s.shut()
				query := fmt.Sprintf("/* sqlcollapse */ SELECT n, g FROM counted(0.2) n, generate_series(%d, %d) g", round, round+1)
				reports := sendAll(s.workers, order{SQL: query, Callers: callers})
				for _, w := range s.workers {
					eventually(t, "all callers wait", func() bool { return w.stats().Waiters == callers })
				}
				s.awaitWaiters(processes - 1)
				s.open()
				wantAnswer(t, fmt.Sprint(round, round, round, round+1), reports...)
				if n := s.executions(); n != round {
					t.Fatalf("%d executions in %d rounds", n, round)
				}
				// In the first round a process may ask once more, on learning that it is subscribed.
				if n := s.scripts() - before; n < 3*processes || n > 3*processes && round > 1 || n > 4*processes {
					t.Errorf("%d commands in round %d, want three for each process", n, round)
				}
			}
			s.awaitSubscribers(processes)
		})
	}
}

func TestMaxAgeLoadsOncePerPeriod(t *testing.T) {
	t.Parallel()
	const maxAge = time.Second
	query := fmt.Sprintf("/* sqlcollapse max-age=%v */ SELECT counted(0)", maxAge)
	s := newSite(t, 4, settings{})
	for range 3 {
		before, start := s.executions(), time.Now()
		var arrivedBy time.Time
		last := before
		for _, w := range s.workers {
			r := receive(t, "a report", w.ask(query))
			n, _ := strconv.Atoi(r.answer())
			if n <= before {
				t.Fatalf("got %s after execution %d was too old", r.answer(), before)
			}
			if n > last {
				last, arrivedBy = n, time.Now()
			}
			time.Sleep(maxAge / 10) // the later ones must not keep it for a whole period
		}
		// A busy machine may take longer than a period over this.
		if n, periods := s.executions()-before, 1+int(time.Since(start)/maxAge); n > periods {
			t.Errorf("%d executions in %d periods", n, periods)
		}
		time.Sleep(time.Until(arrivedBy.Add(maxAge)))
		s.workers = append(s.workers[len(s.workers)-1:], s.workers[:len(s.workers)-1]...)
	}
}

// gather makes the first worker execute query behind the gate, and the others wait for it.
func (s *site) gather(query string) (owning <-chan report, waiting []<-chan report) {
	s.t.Helper()
	s.shut()
	before := s.executions()
	owning = s.workers[0].ask(query)
	s.awaitExecutions(before + 1)
	waiting = sendAll(s.workers[1:], order{SQL: query, Callers: 1})
	s.awaitWaiters(len(waiting))
	return owning, waiting
}

func TestKilledOwnerIsTakenOverOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, 4, settings{Lease: 2 * time.Second})
	_, waiting := s.gather(counted)
	check(t, s.workers[0].cmd.Process.Kill())
	s.awaitExecutions(2)
	s.open()
	wantAnswer(t, "2", waiting...)
	s.awaitLeases(0)
}

func TestEachProcessReadsItsOwnWrites(t *testing.T) {
	t.Parallel()
	const read = "/* sqlcollapse */ SELECT value FROM register, counted(0)"
	s := newSite(t, 3, settings{})
	owning, waiting := s.gather(read)
	writer := s.workers[2]
	wantAnswer(t, "", writer.ask("UPDATE register SET value = 1"))
	after := writer.ask(read)
	eventually(t, "the read waits", func() bool { return writer.stats().Waiters == 2 })
	s.open()
	wantAnswer(t, "0", append(waiting, owning)...)
	wantAnswer(t, "1", after)

	// Now the write comes before the process has asked at all.
	s.shut()
	owning = s.workers[0].ask(read)
	s.awaitExecutions(3)
	wantAnswer(t, "", writer.ask("UPDATE register SET value = 2"))
	after = writer.ask(read)
	s.awaitWaiters(1)
	s.open()
	wantAnswer(t, "1", owning)
	wantAnswer(t, "2", after)
}

func TestResultEqualsTheDriversInAnotherZone(t *testing.T) {
	t.Parallel()
	const query = `SELECT true, 1::int2, 2::int4, 3::int8, 1.5::float4, 'NaN'::float8, 1.50::numeric(6, 2), 'é'::varchar(9),
		'', NULL::text, ''::bytea, NULL::bytea, '\x00ff'::bytea, '{"a": 1}'::jsonb, ARRAY[1, NULL], '1 day'::interval,
		'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid, date '2024-02-29', time '12:00', 'infinity'::timestamptz,
		timestamp '2024-07-01 12:00:00.123456', timestamptz '2024-01-01 00:00+03' + g * interval '4000 hours'
		FROM generate_series(0, 1) g`
	s := newSite(t, 0, settings{})
	var answers []string
	for i, zone := range []string{"Asia/Kathmandu", "America/New_York", "UTC"} {
		s.TZ = zone
		w := startWorker(t, s.settings)
		bare := receive(t, "a report", w.send(order{SQL: query, Callers: 1, Types: true})).answer()
		wantAnswer(t, bare, w.send(order{SQL: "/* sqlcollapse max-age=1h */" + query, Callers: 1, Types: true}))
		if got := w.stats().FleetResults; got != int64(min(i, 1)) {
			t.Errorf("in %s, %d results came from the fleet", zone, got)
		}
		answers = append(answers, bare)
	}
	if answers[0] == answers[1] {
		t.Errorf("TZ made no difference to %s", answers[0])
	}
}
