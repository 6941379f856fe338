package levels

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	sc "github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

const (
	insert    = "INSERT INTO notes (id) SELECT max(id) + 1 FROM notes"
	returning = insert + " RETURNING id"
)

// wantEachSeen makes each write while the stream says nothing, so that only the handle can know of it.
func (s *service) wantEachSeen(writes map[string]func(context.Context) error) {
	count := s.call(sc.Allow(s.Context()), "", "SELECT count(*)::text FROM notes")
	for name, write := range writes {
		before := s.warm(count)()
		s.stream.freeze()
		rig.Must(s, write(s.Context()))
		if count() == before {
			s.Errorf("a write by %s was missed", name)
		}
		s.stream.thaw()
	}
}

func TestOwnWritesOfEveryKindThroughDatabaseSQL(t *testing.T) {
	t.Parallel()
	s := newService(t)
	s.open(onSQL("pgx", 0), s.pg.DSN)
	stmt, err := s.db.PrepareContext(t.Context(), insert)
	rig.Must(t, err)
	defer stmt.Close()
	conn, err := s.db.Conn(t.Context())
	rig.Must(t, err)
	defer conn.Close()
	onlyErr := func(_ sql.Result, err error) error { return err }
	s.wantEachSeen(map[string]func(context.Context) error{
		"RETURNING": func(ctx context.Context) error { return s.db.QueryRowContext(sc.Allow(ctx), returning).Scan(new(int)) },
		"WITH": func(ctx context.Context) error {
			return s.db.QueryRowContext(ctx, "WITH w AS ("+returning+") TABLE w").Scan(new(int))
		},
		"a prepared statement": func(ctx context.Context) error { return onlyErr(stmt.ExecContext(ctx)) },
		"a sql.Conn":           func(ctx context.Context) error { return onlyErr(conn.ExecContext(ctx, insert)) },
		"Bypass":               func(ctx context.Context) error { return onlyErr(s.db.ExecContext(sc.Bypass(ctx), insert)) },
	})
}

func TestOwnWritesOfEveryKindThroughPgx(t *testing.T) {
	t.Parallel()
	s := newService(t)
	s.open(onPgx(func(*pgxpool.Config) {}), s.pg.DSN)
	pool := s.handle.(*pgxcollapse.Pool)
	s.wantEachSeen(map[string]func(context.Context) error{
		"RETURNING": func(ctx context.Context) error { return pool.QueryRow(ctx, returning).Scan(new(int)) },
		"a batch": func(ctx context.Context) error {
			var b pgx.Batch
			b.Queue(insert)
			return pool.SendBatch(ctx, &b).Close()
		},
		"CopyFrom": func(ctx context.Context) error {
			_, err := pool.CopyFrom(ctx, pgx.Identifier{"notes"}, []string{"id"}, pgx.CopyFromRows([][]any{{100}}))
			return err
		},
		"a transaction": func(ctx context.Context) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return tx.QueryRow(ctx, returning).Scan(new(int)) })
		},
		"ModeOff": func(context.Context) error {
			pool.SetMode(sc.ModeOff)
			defer pool.SetMode(sc.ModeMarked)
			return s.exec(insert)
		},
	})
}
