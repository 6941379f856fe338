// Package walcollapse reads PostgreSQL's stream of changes, so that sqlcollapse can cache a marked read until a row
// that it depends on changes, whoever changes it.
//
//	stream, err := walcollapse.New(replicationDSN, walcollapse.Config{})
//	db, err := sqlcollapse.Open("pgx", dsn, sqlcollapse.Config{Changes: stream})
//
// It needs PostgreSQL 15 or later with wal_level=logical, a role with the REPLICATION attribute, and a publication.
// [Stream.Ready] says which of those are missing, and gives the SQL. Until the stream follows, reads go to the database.
package walcollapse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// Config configures a [Stream]. The zero value is ready to use.
type Config struct {
	// Publication names the tables whose changes the server sends. Empty means "sqlcollapse".
	Publication string

	// MaxLag is the longest that a cached result can outlive another program's write, or a change of the schema. While
	// the stream is further behind, reads go to the database. Zero means 1 s, and the least is 50 ms.
	MaxLag time.Duration

	// Logger is told when the stream stops following and why, and when it follows again. Nil means slog.Default().
	Logger *slog.Logger
}

const (
	leastMaxLag = 50 * time.Millisecond

	firstPause = 100 * time.Millisecond // between two attempts to follow
	lastPause  = 10 * time.Second

	// The wait for open transactions doubles each time that it was too short. It begins short because a link that
	// has gone silent looks the same.
	firstOpenWait = 5 * time.Second
	lastOpenWait  = 10 * time.Minute
)

// publicationName allows only what needs no escaping in any of the places where the name is quoted.
var publicationName = regexp.MustCompile(`^[\w-]{1,63}$`)

// A Stream follows the changes of one database. Give it to each of the process's handles on that database, as
// sqlcollapse.Config.Changes. It is safe for concurrent use.
type Stream struct {
	source *source
	stop   context.CancelFunc
	done   chan struct{}
	retry  chan struct{} // cuts the pause between two attempts short
}

// New returns a Stream that connects in the background, and again whenever it must. It fails only for a bad dsn or
// Config. dsn is a URL or keyword=value pairs, and leads straight to the primary, not through a pooler. The Stream uses
// three connections and one temporary replication slot.
func New(dsn string, cfg Config) (*Stream, error) {
	cfg.Publication = cmp.Or(cfg.Publication, "sqlcollapse")
	cfg.MaxLag = cmp.Or(cfg.MaxLag, time.Second)
	if !publicationName.MatchString(cfg.Publication) {
		return nil, fmt.Errorf("walcollapse: Config.Publication is %q; want up to 63 letters, digits, _ or -", cfg.Publication)
	}
	if cfg.MaxLag < leastMaxLag {
		return nil, fmt.Errorf("walcollapse: Config.MaxLag is %v; want at least %v", cfg.MaxLag, leastMaxLag)
	}
	server, err := parseDSN(dsn)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Stream{
		source: &source{cfg: cfg, server: server, health: newHealth(cfg.Logger)},
		stop:   stop,
		done:   make(chan struct{}),
		retry:  make(chan struct{}, 1),
	}
	go s.keepFollowing(ctx)
	return s, nil
}

// Ready waits until the stream follows, or until its next attempt has failed. The error then says what is missing, and has
// the SQL that cures it. The Stream keeps trying. A program need not call Ready, since reads go to the database meanwhile.
//
// Before it can follow, a stream waits for the server's open transactions that have written. Only ctx limits that wait.
func (s *Stream) Ready(ctx context.Context) error {
	first, _ := s.source.health.state()
	signal(s.retry)
	for {
		now, changed := s.source.health.state()
		switch {
		case now.following:
			return nil
		case errors.Is(now.failure, errClosed):
			return fmt.Errorf("walcollapse: %w", errClosed)
		case now.failedAttempt > first.attempt && !errors.Is(now.failure, errOpenTransactions):
			// An attempt that began before the call may not have seen what the caller has just cured.
			return fmt.Errorf("walcollapse: %w", now.failure)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("walcollapse: the stream does not follow yet: %w", errors.Join(ctx.Err(), now.failure))
		}
	}
}

// Close ends the connections, upon which the server drops the slot. Handles keep working, without the stream.
func (s *Stream) Close() error {
	s.stop()
	<-s.done
	return nil
}

// Source is how sqlcollapse reads the Stream. Programs have no use for it.
func (s *Stream) Source() changes.Source { return s.source }

// keepFollowing runs one session after another until ctx ends.
func (s *Stream) keepFollowing(ctx context.Context) {
	defer close(s.done)
	health := s.source.health
	defer health.close()
	pause, openWait := firstPause, firstOpenWait
	for {
		health.beginAttempt()
		followed, err := s.source.follow(ctx, openWait)
		if ctx.Err() != nil {
			return
		}
		health.fail(err)
		if followed > time.Second {
			pause, openWait = firstPause, firstOpenWait
		}
		if errors.Is(err, errOpenTransactions) {
			openWait = min(2*openWait, lastOpenWait)
		}
		// Chance keeps processes that started together from all asking for the last free slot at once again.
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-s.retry:
		case <-ctx.Done():
			return
		}
		pause = min(2*pause, lastPause)
	}
}

// signal wakes the goroutine that receives from c, now or when it next does. c has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
