package tenancy

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/doccheck"
)

func TestManualQuotesThisFile(t *testing.T) {
	doccheck.Quoted(t, "../../docs/tenancy.md", "recipes_test.go")
}

type tenantKey struct{}

func asTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

func tenantOf(ctx context.Context) string {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	return tenant
}

func scopedByConfig() sqlcollapse.Config {
	cfg := sqlcollapse.Config{
		Scope: tenantOf, // func(context.Context) string
		Pool:  sqlcollapse.Pool{MaxOpen: 10},
	}
	return cfg
}

type requestIDKey struct{}

func TestIgnoringRequestIDsKeepsTheTenant(t *testing.T) {
	cfg := sqlcollapse.Config{
		IgnoreValue: func(key any) bool { return key == requestIDKey{} },
	}
	if !cfg.IgnoreValue(requestIDKey{}) || cfg.IgnoreValue(tenantKey{}) {
		t.Error("the recipe must ignore the request's id, and only that")
	}
}

func scopedByContext(ctx context.Context, tenant, role string) context.Context {
	ctx = sqlcollapse.WithScope(ctx, tenant, role)
	return ctx
}

func setTenant(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, "SELECT set_config('app.tenant', $1, false)", tenantOf(ctx))
	if err != nil {
		// database/sql ignores any other error, and would run the query as the previous tenant.
		return errors.Join(driver.ErrBadConn, err)
	}
	return nil
}

func openHooked(pgxConfig *pgx.ConnConfig, cfg sqlcollapse.Config) (*sql.DB, error) {
	inner := stdlib.GetConnector(*pgxConfig,
		stdlib.OptionAfterConnect(setTenant), // a new connection
		stdlib.OptionResetSession(setTenant), // a reused one
	)
	connector, err := sqlcollapse.NewConnector(inner, cfg)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	return db, nil
}

func sharingInTx() sqlcollapse.Config {
	cfg := sqlcollapse.Config{
		ShareInTx: true,
		Pool:      sqlcollapse.Pool{MaxOpen: 10},
	}
	return cfg
}

func withTenant(ctx context.Context, db *sql.DB, tenant string, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, "SELECT set_config('app.tenant', $1, true)", tenant); err != nil {
		return err
	}
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}
