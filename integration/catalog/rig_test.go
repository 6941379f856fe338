package catalog_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

var (
	bg      = context.Background()
	allowed = sc.Allow(bg)
	caching = sc.Allow(bg, sc.MaxAge(rig.Patience))
)

// A session is a handle or a transaction, of either front end.
type session struct {
	query func(ctx context.Context, text string, args ...any) (string, error) // returns the only value
	exec  func(ctx context.Context, text string, args ...any) error
	end   func(commit bool) error
}

// A handle is a wrapped database, and what it has told the application.
type handle struct {
	session
	t         *testing.T
	begin     func() session
	stats     func() sc.Stats
	forget    func(ctx context.Context, text string, args ...any)
	checker   checker
	questions atomic.Int64

	mu   sync.Mutex
	last sc.Event
	log  bytes.Buffer
}

type checker interface {
	WaitForChecks(context.Context) error
	MissedEvictions() []sc.MissedEviction
}

func (h *handle) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.log.Write(p)
}

func (h *handle) listen(cfg *sc.Config) {
	cfg.Logger = slog.New(slog.NewTextHandler(h, nil))
	cfg.OnQuery = func(_ context.Context, e sc.Event) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.last = e
	}
}

// countingConn counts the questions that a handle sends to PostgreSQL's catalog.
type countingConn struct {
	net.Conn
	questions *atomic.Int64
}

func (c countingConn) Write(p []byte) (int, error) {
	c.questions.Add(int64(bytes.Count(p, []byte("sqlcollapse asks what"))))
	return c.Conn.Write(p)
}

// An opener opens PostgreSQL through one of the front ends. cfg.Pool.MaxOpen is the size of either pool.
type opener func(t *testing.T, dsn string, cfg sc.Config) *handle

func onBothFronts(t *testing.T, test func(*testing.T, opener)) {
	for name, pgxFront := range map[string]bool{"sql": false, "pgx": true} {
		t.Run(name, func(t *testing.T) {
			test(t, func(t *testing.T, dsn string, cfg sc.Config) *handle { return openPostgres(t, dsn, cfg, pgxFront) })
		})
	}
}

func openPostgres(t *testing.T, dsn string, cfg sc.Config, pgxFront bool) *handle {
	h := &handle{t: t}
	h.listen(&cfg)
	poolConfig, err := pgxpool.ParseConfig(dsn)
	rig.Must(t, err)
	poolConfig.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return countingConn{conn, &h.questions}, err
	}
	if !pgxFront {
		c, err := sc.NewConnector(stdlib.GetConnector(*poolConfig.ConnConfig), cfg)
		rig.Must(t, err)
		return h.wrap(sql.OpenDB(c))
	}
	if cfg.Pool.MaxOpen > 0 {
		poolConfig.MaxConns = int32(cfg.Pool.MaxOpen)
	}
	cfg.Pool = sc.Pool{}
	inner, err := pgxpool.NewWithConfig(bg, poolConfig)
	rig.Must(t, err)
	pool, err := pgxcollapse.New(inner, cfg)
	rig.Must(t, err)
	t.Cleanup(pool.Close)
	h.session = newSession(pool.QueryRow, pool.Exec)
	h.stats = pool.Stats
	h.forget = pool.Forget
	h.checker = pool
	h.begin = func() session {
		tx, err := pool.Begin(bg)
		rig.Must(t, err)
		t.Cleanup(func() { _ = tx.Rollback(bg) })
		s := newSession(tx.QueryRow, tx.Exec)
		s.end = func(commit bool) error {
			if commit {
				return tx.Commit(bg)
			}
			return tx.Rollback(bg)
		}
		return s
	}
	return h
}

func newSession[Row interface{ Scan(...any) error }, T any](
	queryRow func(context.Context, string, ...any) Row, exec func(context.Context, string, ...any) (T, error),
) session {
	return session{
		query: func(ctx context.Context, text string, args ...any) (string, error) {
			var value any
			err := queryRow(ctx, text, args...).Scan(&value)
			if b, ok := value.([]byte); ok {
				value = string(b)
			}
			return fmt.Sprint(value), err
		},
		exec: func(ctx context.Context, text string, args ...any) error {
			_, err := exec(ctx, text, args...)
			return err
		},
	}
}

func openSQL(t *testing.T, driver, dsn string, cfg sc.Config) *handle {
	h := &handle{t: t}
	h.listen(&cfg)
	db, err := sc.Open(driver, dsn, cfg)
	rig.Must(t, err)
	return h.wrap(db)
}

func (h *handle) wrap(db *sql.DB) *handle {
	c := rig.Adopt(h.t, db)
	h.session = newSession(db.QueryRowContext, db.ExecContext)
	h.stats = c.Stats
	h.forget = c.Forget
	h.checker = c
	h.begin = func() session {
		tx, err := db.Begin()
		rig.Must(h.t, err)
		h.t.Cleanup(func() { _ = tx.Rollback() })
		s := newSession(tx.QueryRowContext, tx.ExecContext)
		s.end = func(commit bool) error {
			if commit {
				return tx.Commit()
			}
			return tx.Rollback()
		}
		return s
	}
	return h
}

func (h *handle) beginAs(tenant string) session {
	tx := h.begin()
	rig.Must(h.t, tx.exec(bg, "SELECT set_config('app.tenant', $1, true)", tenant))
	return tx
}

func (h *handle) run(statements ...string) {
	h.t.Helper()
	for _, s := range statements {
		rig.Must(h.t, h.exec(bg, s))
	}
}

func (h *handle) wantValue(s session, ctx context.Context, text, want string) {
	h.t.Helper()
	if got, err := s.query(ctx, text); got != want || err != nil {
		h.t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
	}
}

// verdict runs a read twice under MaxAge. It returns "cached", or why the first call ran alone.
func (h *handle) verdict(s session, text string) string {
	h.t.Helper()
	_, err := s.query(caching, text)
	rig.Must(h.t, err)
	if e := h.last; e.Reason != "" {
		return strings.TrimSpace(fmt.Sprint(e.Reason, " ", e.Detail))
	}
	_, err = s.query(caching, text)
	rig.Must(h.t, err)
	return string(h.last.Outcome)
}

func (h *handle) wantVerdict(text, want string) {
	h.t.Helper()
	if got := h.verdict(h.session, text); got != want {
		h.t.Errorf("%s\n got %s\nwant %s", text, got, want)
	}
}

func (h *handle) wantLogged(parts ...string) {
	h.t.Helper()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, part := range parts {
		if !strings.Contains(h.log.String(), part) {
			h.t.Errorf("the log lacks %q:\n%s", part, &h.log)
		}
	}
}

// distinctValues runs n calls at once, and returns how many different values they got.
func distinctValues(t *testing.T, n int, call func() (string, error)) int {
	var wg sync.WaitGroup
	var mu sync.Mutex
	seen := make(map[string]bool)
	for range n {
		wg.Go(func() {
			value, err := call()
			if err != nil {
				t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			seen[value] = true
		})
	}
	wg.Wait()
	return len(seen)
}
