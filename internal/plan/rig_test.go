package plan_test

import (
	"context"
	"database/sql"
	_ "embed"
	"os"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/plan"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

//go:embed testdata/schema.sql
var schema string

// tenantSetup takes a role that every server has, and that row policies apply to.
const tenantSetup = `SET LOCAL ROLE pg_read_all_settings; SET LOCAL app.tenant = '1'; SET LOCAL app.tenants = '{1}';
	SET LOCAL app.login = 'ann'`

// A rig is a database, with one connection to it.
type rig struct {
	*sql.DB
	dsn   string
	setup string
	asked int
}

func newRig(t testing.TB, schema string) *rig {
	t.Helper()
	r := connect(t, testserver.Postgres(t))
	r.exec(t, schema)
	return r
}

func connect(t testing.TB, dsn string) *rig {
	t.Helper()
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1)
	return &rig{DB: db, dsn: dsn, setup: tenantSetup}
}

func (r *rig) exec(t testing.TB, sql string) {
	t.Helper()
	if _, err := r.Exec(sql); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
}

func (r *rig) value(t testing.TB, sql string) (value string) {
	t.Helper()
	if err := r.QueryRow(sql).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

func request(sql string) plan.Request {
	return plan.Request{
		SQL: sql, Publication: "sqlcollapse", Settings: []string{"app.tenant", "app.tenants", "app.login", "timezone"},
		Watched: func(changes.Objects) bool { return true },
	}
}

// inTx gives use the Ask of a transaction such as Explain needs.
func (r *rig) inTx(t testing.TB, use func(plan.Ask)) {
	t.Helper()
	tx, err := r.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.Exec(r.setup); err != nil {
		t.Fatal(err)
	}
	use(func(ctx context.Context, question string) ([][]string, error) {
		r.asked++
		var value string
		err := tx.QueryRowContext(ctx, question).Scan(&value)
		if err == sql.ErrNoRows {
			return nil, nil
		}
		return [][]string{{value}}, err
	})
}

func (r *rig) try(t testing.TB, sql string) (p *plan.Plan, err error) {
	t.Helper()
	r.inTx(t, func(ask plan.Ask) { p, err = plan.Explain(context.Background(), ask, request(sql)) })
	return p, err
}

func (r *rig) explain(t testing.TB, sql string) *plan.Plan {
	t.Helper()
	p, err := r.try(t, sql)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return p
}
