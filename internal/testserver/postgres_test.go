package testserver

import (
	"strings"
	"testing"
)

func TestPostgresDatabasesAreFreshAndDropped(t *testing.T) {
	mustExec(t, Postgres(t), "CREATE TABLE a ()")
	var dsn string
	t.Run("second", func(t *testing.T) {
		dsn = Postgres(t)
		mustExec(t, dsn, "CREATE TABLE a ()")
	})
	if err := open(t, dsn).Ping(); err == nil {
		t.Error("the database outlived its test")
	}
}

func TestPostgresFromEnvironment(t *testing.T) {
	s := OwnPostgres(t)
	t.Setenv("SQLCOLLAPSE_POSTGRES_DSN", s.DSN)
	dsn := Postgres(t)
	if !strings.Contains(dsn, s.Addr+"/sqlcollapse_") {
		t.Errorf("got %s, want a new database on %s", dsn, s.Addr)
	}
	mustExec(t, dsn, "SELECT 1")
}

func TestOwnPostgresRestarts(t *testing.T) {
	s := OwnPostgres(t)
	mustExec(t, s.DSN, "CREATE TABLE kept ()")
	s.Stop()
	if err := open(t, s.DSN).Ping(); err == nil {
		t.Error("a stopped server answered")
	}
	s.Start()
	mustExec(t, s.DSN, "SELECT * FROM kept")
}

func TestChosenPostgresIsNeverReplaced(t *testing.T) {
	if isChild() {
		OwnPostgres(t)
		return
	}
	for dir, want := range map[string]string{t.TempDir(): "initdb", "bin": "an absolute path"} {
		out, passed := runChild(t, "CI=", "SQLCOLLAPSE_POSTGRES_BIN="+dir)
		if passed || !strings.Contains(out, "SQLCOLLAPSE_POSTGRES_BIN") || !strings.Contains(out, want) {
			t.Errorf("%s: want a failure that names %q, got:\n%s", dir, want, out)
		}
	}
}
