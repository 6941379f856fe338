package rediscollapse

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
)

// workerVariable turns the test binary into a worker, and holds its settings as JSON.
const workerVariable = "SQLCOLLAPSE_TEST_WORKER"

type settings struct {
	Redis          []string
	DSN, TZ        string
	Lease, Timeout time.Duration
}

// An order is a statement for a worker's callers. Its comment gives the options.
type order struct {
	ID      int
	SQL     string
	Callers int  // 0 only asks for Stats
	Types   bool // describe the columns and the Go types too
}

type report struct {
	ID      int
	Answers map[string]int // how many callers got each
	Done    time.Time      // when the last one did
	Stats   sqlcollapse.Stats
	Scripts int64 // sent so far, other than polls
}

// work is a worker's main. It runs the orders on standard input, at the same time.
func work(encoded string) {
	var s settings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		log.Fatal(err)
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: s.Redis})
	var scripts counter
	client.AddHook(&scripts)
	fleet, err := New(client, Config{Namespace: "test", Secret: secret, Lease: s.Lease, Timeout: s.Timeout, Logger: quiet})
	if err != nil {
		log.Fatal(err)
	}
	db, err := sqlcollapse.Open("pgx", s.DSN, sqlcollapse.Config{Fleet: fleet, Pool: sqlcollapse.Pool{MaxOpen: 4}, MaxFlightAge: never})
	if err != nil {
		log.Fatal(err)
	}
	db.SetMaxIdleConns(100)
	if err := db.Ping(); err != nil {
		log.Fatal(err)
	}
	connector, _ := sqlcollapse.ConnectorOf(db)

	var mu sync.Mutex
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var o order
		if in.Decode(&o) != nil {
			return
		}
		go func() {
			answers := make([]string, o.Callers)
			var callers sync.WaitGroup
			for i := range answers {
				callers.Go(func() { answers[i] = transcript(db, o) })
			}
			callers.Wait()
			r := report{ID: o.ID, Answers: map[string]int{}, Done: time.Now(), Stats: connector.Stats(), Scripts: scripts.Load()}
			for _, a := range answers {
				r.Answers[a]++
			}
			mu.Lock()
			defer mu.Unlock()
			_ = out.Encode(r)
		}()
	}
}

// transcript returns a query's values, separated by spaces, or its error.
func transcript(db *sql.DB, o order) string {
	rows, err := db.QueryContext(context.Background(), o.SQL)
	if err != nil {
		return err.Error()
	}
	defer rows.Close()
	var words []string
	columns, _ := rows.ColumnTypes()
	dest := make([]any, len(columns))
	for i, c := range columns {
		dest[i] = new(any)
		if o.Types {
			words = append(words, fmt.Sprintln(c.Name(), c.DatabaseTypeName(), c.ScanType(),
				fmt.Sprint(c.Length()), fmt.Sprint(c.DecimalSize()), fmt.Sprint(c.Nullable())))
		}
	}
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err.Error()
		}
		for _, d := range dest {
			if v := *d.(*any); o.Types {
				words = append(words, fmt.Sprintf("%T %#[1]v %[1]v\n", v))
			} else {
				words = append(words, fmt.Sprint(v))
			}
		}
	}
	if err := rows.Err(); err != nil {
		return err.Error()
	}
	return strings.Join(words, " ")
}

// A worker is an operating-system process with its own sql.DB and Fleet.
type worker struct {
	t   testing.TB
	cmd *exec.Cmd

	mu      sync.Mutex
	orders  *json.Encoder
	reports []chan report // by ID
}

func startWorker(t testing.TB, s settings) *worker {
	t.Helper()
	encoded, err := json.Marshal(s)
	check(t, err)
	self, err := os.Executable()
	check(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), workerVariable+"="+string(encoded), "TZ="+s.TZ)
	var complaints strings.Builder // the race detector's too
	cmd.Stderr = &complaints
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if complaints.Len() > 0 {
			t.Errorf("a worker wrote:\n%s", &complaints)
		}
	})

	w := &worker{t: t, cmd: cmd, orders: json.NewEncoder(in)}
	go func() {
		for reports := json.NewDecoder(out); ; {
			var r report
			if reports.Decode(&r) != nil {
				return
			}
			w.mu.Lock()
			w.reports[r.ID] <- r
			w.mu.Unlock()
		}
	}()
	return w
}

// send gives w an order. If w is dead, no report comes.
func (w *worker) send(o order) <-chan report {
	w.mu.Lock()
	defer w.mu.Unlock()
	o.ID = len(w.reports)
	w.reports = append(w.reports, make(chan report, 1))
	_ = w.orders.Encode(o)
	return w.reports[o.ID]
}

func (w *worker) ask(query string) <-chan report { return w.send(order{SQL: query, Callers: 1}) }

func (w *worker) stats() sqlcollapse.Stats {
	w.t.Helper()
	return receive(w.t, "Stats", w.send(order{})).Stats
}

// answer returns the one answer that all the callers got.
func (r report) answer() string {
	for a := range r.Answers {
		if len(r.Answers) == 1 {
			return a
		}
	}
	return fmt.Sprint(r.Answers)
}

func wantAnswer(t testing.TB, want string, reports ...<-chan report) {
	t.Helper()
	for i, c := range reports {
		if got := receive(t, "a report", c).answer(); got != want {
			t.Fatalf("report %d has %s, want %s", i, got, want)
		}
	}
}
