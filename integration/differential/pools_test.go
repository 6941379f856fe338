package differential

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"log/slog"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/lib/pq"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/pgxcollapse"
)

// settings are how a script's two pools are opened.
type settings struct {
	Conns          int // one more than the script has transactions open, so that no step waits for a connection
	ShareInTx      bool
	ModeAll        bool
	LimitInDB      bool // database/sql has the limit, and Config.Pool is zero
	Hooks          bool // they take the tenant from the context
	Tracer         bool
	RepeatableRead bool // is the server's default
}

// A pool is a bare or wrapped pgxpool.Pool or sql.DB.
type pool interface {
	sender
	begin(context.Context, txOptions) (transaction, error)
	ping() error
	close()
}

type sender interface {
	send(ctx context.Context, m method, query string, args []any) outcome
}

type transaction interface {
	sender
	commit(context.Context) error
	rollback(context.Context) error
}

type txOptions struct {
	isolation sql.IsolationLevel
	readOnly  bool
	onConn    bool // of a sql.Conn
}

// A method is how a statement is sent.
type method string

const (
	byQuery    method = "Query"
	byFirstRow method = "Query, first row only"
	byExec     method = "Exec"
	byPrepare  method = "Prepare" // on database/sql
)

// A wrapper is what sqlcollapse.Connector and pgxcollapse.Pool have in common.
type wrapper interface {
	Stats() sqlcollapse.Stats
	ForgetTags(context.Context, ...string) error
}

func (p *player) open(wrap bool) {
	cfg := rig.Vouch(sqlcollapse.Config{
		ShareInTx:     p.ShareInTx,
		ReadOnlyFuncs: []string{"org_of"},
		Logger:        slog.New(slog.DiscardHandler),
	})
	if p.ModeAll {
		cfg.Mode = sqlcollapse.ModeAll
	}
	dsn := p.dsn
	if p.RepeatableRead {
		dsn += "&default_transaction_isolation=repeatable%20read"
	}
	if p.client == pgxPool {
		p.openPgx(dsn, wrap, cfg)
	} else {
		p.openSQL(dsn, wrap, cfg)
	}
}

func (p *player) openPgx(dsn string, wrap bool, cfg sqlcollapse.Config) {
	config, err := pgxpool.ParseConfig(dsn)
	rig.Must(p.t, err)
	config.MaxConns = int32(p.Conns)
	if p.Tracer {
		config.ConnConfig.Tracer = &p.tracer
	}
	if p.Hooks {
		config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
			if tenantOf(ctx) == suspended {
				return true, errSuspended
			}
			err := setSessionTenant(ctx, conn)
			return err == nil, err
		}
	}
	inner, err := pgxpool.NewWithConfig(context.Background(), config)
	rig.Must(p.t, err)
	p.acquired = func() int64 { return inner.Stat().AcquireCount() }
	if !wrap {
		p.pool = newPgxPool(inner)
		return
	}
	wrapped, err := pgxcollapse.New(inner, cfg)
	rig.Must(p.t, err)
	p.pool = newPgxPool(wrapped)
	p.wrapper = wrapped
}

func (p *player) openSQL(dsn string, wrap bool, cfg sqlcollapse.Config) {
	connector := p.connector(dsn)
	limit := p.Conns
	if wrap {
		if !p.LimitInDB {
			cfg.Pool.MaxOpen = limit
			limit = 100
		}
		wrapped, err := sqlcollapse.NewConnector(connector, cfg)
		rig.Must(p.t, err)
		connector = wrapped
		p.wrapper = wrapped
	}
	db := sql.OpenDB(connector)
	db.SetMaxOpenConns(limit)
	db.SetMaxIdleConns(limit)
	p.pool = sqlPool{sqlSender{db}, db}
}

func (p *player) connector(dsn string) driver.Connector {
	if p.client == sqlOnPq {
		connector, err := pq.NewConnector(dsn)
		rig.Must(p.t, err)
		return connector
	}
	config, err := pgx.ParseConfig(dsn)
	rig.Must(p.t, err)
	if p.Tracer {
		config.Tracer = &p.tracer
	}
	if !p.Hooks {
		return stdlib.GetConnector(*config)
	}
	return stdlib.GetConnector(*config, stdlib.OptionAfterConnect(setSessionTenant), stdlib.OptionResetSession(setSessionTenant))
}

type tenantKey struct{}

// suspended is a tenant to whom pgxpool's hook gives no connection.
const suspended = "suspended"

var errSuspended = errors.New("the tenant is suspended")

func tenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

func setSessionTenant(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenantOf(ctx)); err != nil {
		return errors.Join(driver.ErrBadConn, err)
	}
	return nil
}
