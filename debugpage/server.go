package debugpage

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

const (
	askEvery   = 5 * time.Second // at most, and only while somebody looks at the page
	askTimeout = 3 * time.Second // the page is needed most when the database hangs

	settingsQuestion = `/* sqlcollapse asks how it is set up */ SELECT
	pg_catalog.current_setting('wal_level'),
	pg_catalog.current_setting('default_transaction_isolation'),
	(pg_catalog.current_setting('server_version_num')::int >= 150000 AND NOT pg_catalog.pg_is_in_recovery())::text,
	(SELECT extnamespace::regnamespace::text FROM pg_catalog.pg_extension WHERE extname = 'pg_stat_statements')`
)

// usageQuestion takes the extension's schema, which the server has quoted.
func usageQuestion(schema string) string {
	return `/* sqlcollapse asks what statements cost */ SELECT query, calls::text,
	((total_plan_time + total_exec_time) * 1e6)::bigint::text, ((min_plan_time + min_exec_time) * 1e6)::bigint::text
FROM ` + schema + `.pg_stat_statements
WHERE dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database())
	AND pg_catalog.octet_length(query) <= 16384
ORDER BY total_plan_time + total_exec_time DESC LIMIT 2000`
}

// A server is what the page knows of the database. A field that it could not ask for is zero.
type server struct {
	postgres bool
	hasFleet bool

	cannotStream bool // it is too old for the change stream, or a standby
	walLevel     string
	isolation    string           // the default
	usages       map[uint64]usage // by fingerprint
}

// A usage is what pg_stat_statements says of a statement. The text is not kept, since it can hold literals.
type usage struct {
	calls        int64
	total, least time.Duration
}

// An asker keeps the server's last answer.
type asker struct {
	mu      sync.Mutex
	askedAt time.Time
	answer  server
}

// ask returns what is known of the database behind source. If that does not answer, its earlier answer stands.
func (a *asker) ask(source Source) server {
	inspectable, ok := source.(interface{ Inspect() engine.Inspection })
	if !ok {
		return server{}
	}
	handle := inspectable.Inspect()

	a.mu.Lock()
	defer a.mu.Unlock()
	a.answer.postgres = handle.Analyzer.Dialect() == sqltext.Postgres
	a.answer.hasFleet = handle.HasFleet
	if a.answer.postgres && time.Since(a.askedAt) >= askEvery {
		a.answer.update(handle)
		a.askedAt = time.Now()
	}
	return a.answer
}

func (s *server) update(handle engine.Inspection) {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	rows, err := handle.Ask(ctx, settingsQuestion)
	if err != nil || len(rows) != 1 || len(rows[0]) != 4 {
		return
	}
	settings := rows[0]
	s.walLevel = settings[0]
	s.isolation = settings[1]
	s.cannotStream = settings[2] != "true"
	schema := settings[3]
	if schema == "" {
		s.usages = nil
		return
	}
	rows, err = handle.Ask(ctx, usageQuestion(schema))
	if err == nil {
		s.usages = usagesOf(rows, handle.Analyzer)
	}
}

// usagesOf adds up the rows of one statement, of which there is one for each role and each length of its lists.
func usagesOf(rows engine.Table, analyzer *sqltext.Analyzer) map[uint64]usage {
	usages := make(map[uint64]usage)
	for _, row := range rows {
		calls, total, least := number(row[1]), time.Duration(number(row[2])), time.Duration(number(row[3]))
		if calls == 0 { // it was planned, and has never run to its end
			continue
		}
		fingerprint := analyzer.Fingerprint(row[0])
		u, found := usages[fingerprint]
		if found {
			least = min(least, u.least)
		}
		usages[fingerprint] = usage{u.calls + calls, plus(u.total, total), least}
	}
	return usages
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // the question has made it a bigint
	return n
}
