package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"strings"
	"sync"
)

// A shared server is started on first use and stopped by Main or Run. Each test
// gets its own database in it.
type shared struct {
	once   sync.Once
	daemon *daemon
	err    error
}

var sharedPostgres, sharedLogical, sharedMariaDB shared

func (s *shared) addr(t TB, r recipe) string {
	t.Helper()
	s.once.Do(func() { s.daemon, s.err = launch(r) })
	if s.err != nil {
		t.Fatalf("testserver: %v", s.err)
	}
	return s.daemon.addr()
}

func closeShared() {
	for _, s := range []*shared{&sharedPostgres, &sharedLogical, &sharedMariaDB} {
		if s.daemon != nil {
			s.daemon.close()
		}
	}
}

// freshDatabase creates a database that lasts until the test ends and returns
// its name.
func freshDatabase(t TB, driver, dsn, dropOptions string) string {
	t.Helper()
	name := "sqlcollapse_" + strings.ToLower(rand.Text())
	if err := execute(driver, dsn, "CREATE DATABASE "+name); err != nil {
		t.Fatalf("testserver: creating a database: %v", err)
	}
	t.Cleanup(func() {
		if err := execute(driver, dsn, "DROP DATABASE "+name+" "+dropOptions); err != nil {
			t.Errorf("testserver: dropping %s: %v", name, err)
		}
	})
	return name
}

func execute(driver, dsn, statement string) error {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err = db.ExecContext(ctx, statement)
	return err
}
