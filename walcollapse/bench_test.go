package walcollapse

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var benchTables = flag.Int("tables", 3000, "how many tables BenchmarkCatalogCheck makes")

const benchSchema = `CREATE TABLE t (id int PRIMARY KEY, owner int NOT NULL, n bigint, title text, at timestamptz);
	INSERT INTO t SELECT id, id % 100, 0, 'a title of some length', now() FROM generate_series(1, 10000) id;
	ALTER TABLE t REPLICA IDENTITY FULL`

// cachedRead opens a handle on r's stream, and returns a read of one row of t once that is answered from the cache.
func cachedRead(r *rig) (read func() int, stats func() sqlcollapse.StreamStats) {
	db, err := sqlcollapse.Open("pgx", r.Config().ConnString(), sqlcollapse.Config{Changes: r.stream})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { db.Close() })
	connector, _ := sqlcollapse.ConnectorOf(db)
	stats = func() sqlcollapse.StreamStats { return connector.Stats().Stream }
	read = func() (n int) {
		if err := db.QueryRow("/* sqlcollapse relaxed */ SELECT n FROM t WHERE id = $1", 1).Scan(&n); err != nil {
			r.t.Fatal(err)
		}
		return n
	}
	eventually(r.t, "the read is cached", func() bool { return read() >= 0 && stats().Hits > 0 })
	return read, stats
}

// paced calls f after even intervals for as long as b runs, and at once where it is late.
func paced(b *testing.B, interval time.Duration, f func(i int)) {
	start := time.Now()
	for i := 0; b.Loop(); i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * interval)))
		f(i)
	}
}

func reportMillis(b *testing.B, name string, times []time.Duration) {
	slices.Sort(times)
	for _, percentile := range []int{50, 99} {
		b.ReportMetric(times[len(times)*percentile/100].Seconds()*1000, fmt.Sprint(name, "-p", percentile, "-ms"))
	}
}

// BenchmarkWriteShows times from another program's commit until a cached Relaxed read has it.
func BenchmarkWriteShows(b *testing.B) {
	r := following(b, benchSchema)
	read, stats := cachedRead(r)
	var delays []time.Duration
	for b.Loop() {
		hits := stats().Hits
		eventually(b, "the read is cached", func() bool {
			read()
			return stats().Hits > hits
		})
		n := get[int](r.client, "UPDATE t SET n = n + 1 WHERE id = 1 RETURNING n")
		written := time.Now()
		for read() < n {
			time.Sleep(100 * time.Microsecond)
		}
		delays = append(delays, time.Since(written))
	}
	reportMillis(b, "delay", delays)
}

func BenchmarkCatchUp(b *testing.B) {
	r := following(b, benchSchema)
	r.watch("t")
	timed := func(name, before string, f func()) {
		b.Run(name, func(b *testing.B) {
			var times []time.Duration
			sent := r.source.Status().Statements
			for b.Loop() {
				r.run(before)
				start := time.Now()
				f()
				times = append(times, time.Since(start))
			}
			reportMillis(b, "wait", times)
			b.ReportMetric(float64(r.source.Status().Statements-sent)/float64(b.N), "statements/op")
		})
	}
	catchUp := func() { r.source.CatchUp(b.Context(), time.Now()) }
	timed("a round trip, to compare", "SELECT", func() { get[int](r.client, "SELECT 1") })
	timed("idle", "SELECT", catchUp)
	timed("after a write", "UPDATE t SET n = n + 1 WHERE id = 1", catchUp)
}

// BenchmarkKeepingUp changes 10,000 rows a second, and times how long a catch-up takes meanwhile.
func BenchmarkKeepingUp(b *testing.B) {
	const rowsPerCommit = 20
	r := following(b, benchSchema)
	r.stopRecording()
	cachedRead(r)
	var lags []time.Duration
	start := time.Now()
	paced(b, time.Second*rowsPerCommit/10000, func(i int) {
		first := i * rowsPerCommit % 10000
		if _, err := r.Exec(b.Context(), "UPDATE t SET n = n + 1 WHERE id > $1 AND id <= $2", first, first+rowsPerCommit); err != nil {
			b.Fatal(err)
		}
		if i%10 == 0 {
			asked := time.Now()
			r.changes()
			lags = append(lags, time.Since(asked))
		}
	})
	r.changes()
	b.ReportMetric(float64(r.source.Status().Rows)/time.Since(start).Seconds(), "rows/s")
	reportMillis(b, "lag", lags)
}

// BenchmarkMillionRows reports how much the heap grows, garbage included, while one large transaction is read.
func BenchmarkMillionRows(b *testing.B) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	r := following(b, benchSchema)
	cachedRead(r)
	heap := func() float64 {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		metrics.Read(sample)
		return float64(sample[0].Value.Uint64()) / 1e6
	}
	runtime.GC()
	before, peak := heap(), 0.0
	var reading time.Duration
	for i := int64(1); b.Loop(); i++ {
		r.run(fmt.Sprintf("INSERT INTO t SELECT %d * 1e6 + n, 1, n, 'a title', now() FROM generate_series(1, 1e6) n", i))
		committed := time.Now()
		eventually(b, "all rows are read", func() bool {
			peak = max(peak, heap())
			return r.source.Status().Rows >= i*1e6
		})
		reading += time.Since(committed)
	}
	b.ReportMetric(peak-before, "heap-MB")
	b.ReportMetric(float64(b.N)*1e6/reading.Seconds(), "rows/s")
}

// BenchmarkServerCPU reports the share of one core that the streams' connections take on the server. It needs Linux.
func BenchmarkServerCPU(b *testing.B) {
	for _, commits := range []int{0, 100, 1000} {
		for _, instances := range []int{1, 4, 8} {
			b.Run(fmt.Sprint(commits, " commits a second/", instances, " instances"), func(b *testing.B) {
				r := &rig{client: dial(b, testserver.LogicalPostgres(b))}
				r.run(benchSchema, publishAll)
				for range instances {
					r.start(r.Config().ConnString(), Config{})
					r.ready().watch("t")
					r.stopRecording()
				}
				before, sent, start := serverCPU(r.client), r.source.Status().Statements, time.Now()
				paced(b, time.Second/time.Duration(max(commits, 1)), func(i int) {
					if commits > 0 {
						get[int](r.client, "UPDATE t SET n = n + 1 WHERE id = $1 RETURNING n", 1+i%10000)
					}
				})
				took := time.Since(start).Seconds()
				b.ReportMetric(100*(serverCPU(r.client)-before).Seconds()/took, "%core")
				b.ReportMetric(float64(r.source.Status().Statements-sent)/took, "statements/s/instance")
				b.ReportMetric(float64(min(commits, 1)*b.N)/took, "commits/s")
			})
		}
	}
}

func serverCPU(c client) (total time.Duration) {
	const query = "SELECT array_agg(pid) FROM pg_stat_activity WHERE application_name = $1 AND datname = current_database()"
	for _, pid := range get[[]int](c, query, applicationName) {
		var running int64
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid))
		if err == nil {
			_, err = fmt.Sscan(string(text), &running)
		}
		if err != nil {
			c.t.Skip(err)
		}
		total += time.Duration(running)
	}
	return total
}

// BenchmarkWAL reports the WAL of a transaction that updates one number in one row, without images of whole pages.
func BenchmarkWAL(b *testing.B) {
	for _, width := range []int{20, 8000} {
		for _, identity := range []string{"DEFAULT", "USING INDEX wider", "FULL"} {
			b.Run(fmt.Sprint(width, " bytes of text/", identity), func(b *testing.B) {
				c := dial(b, testserver.LogicalPostgres(b))
				c.run(benchSchema, "CREATE UNIQUE INDEX wider ON t (id, owner)", "ALTER TABLE t REPLICA IDENTITY "+identity, publishAll,
					fmt.Sprintf(`UPDATE t SET title = (SELECT left(string_agg(md5(n::text), ''), %d) FROM generate_series(1, 300) n)
						WHERE id = 1`, width))
				start := get[string](c, "SELECT pg_current_wal_insert_lsn()::text")
				for b.Loop() {
					c.run("UPDATE t SET n = n + 1 WHERE id = 1")
				}
				written := get[float64](c, "SELECT (pg_current_wal_insert_lsn() - $1::text::pg_lsn)::float8", start)
				b.ReportMetric(written/float64(b.N), "WAL-bytes/op")
			})
		}
	}
}

// BenchmarkCatalogCheck times the check that runs once or twice in MaxLag while transactions end.
func BenchmarkCatalogCheck(b *testing.B) {
	r := newRig(b, testserver.LogicalPostgres(b), Config{MaxLag: time.Hour}, publishAll).ready()
	r.run(fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP
		EXECUTE format('CREATE TABLE t%%s (id int, a int, b int, c int, d int, e int, f int, g int)', n);
		IF n %% 500 = 0 THEN COMMIT; END IF;
	END LOOP; END $$`, *benchTables))
	tables := get[[]uint32](r.client, "SELECT array_agg(oid) FROM pg_class WHERE relnamespace = 'public'::regnamespace")
	for _, watched := range []int{0, 30, 300, maxWatched / 2} {
		b.Run(fmt.Sprint(watched, " watched"), func(b *testing.B) {
			objects := changes.Objects{Relations: tables[:watched], Schemas: r.objects().Schemas}
			if err := r.source.Watch(b.Context(), r.now().period, objects); err != nil {
				b.Fatal(err)
			}
			for b.Loop() {
				if err := r.source.session.Load().watcher.check(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
