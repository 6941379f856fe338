package main

import (
	"context"
	"database/sql"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

// A variant is a way to run the one service. Variants differ only in how they open the database.
type variant string

const (
	bare      variant = "bare"      // without sqlcollapse, so that the marks are only comments
	wrapped   variant = "wrapped"   // as it is written
	observing variant = "observing" // in ModeObserve, and with its marks taken out
	following variant = "following" // with the change stream, and with changes.sql in place of query.sql
)

// variant returns the one that is compared with bare.
func (o options) variant() variant {
	if o.changes {
		return following
	}
	return wrapped
}

func (s instanceSettings) config() (sqlcollapse.Config, error) {
	switch s.Variant {
	case observing:
		return sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}, nil
	case following:
		return followChanges(s.StreamDSN)
	}
	return service.Config(redis.NewClient(&redis.Options{Addr: s.Redis}), []byte(s.Secret))
}

func (s instanceSettings) openSQL() (service.Store, debugpage.Source, error) {
	if s.Variant == bare {
		db, err := openBareSQL(s.DSN)
		return service.NewSQLStore(db), nil, err
	}
	cfg, err := s.config()
	if err != nil {
		return nil, nil, err
	}
	cfg.CheckHits = s.CheckHits
	db, err := service.OpenSQL(s.DSN, cfg)
	if err != nil {
		return nil, nil, err
	}
	connector, _ := sqlcollapse.ConnectorOf(db)
	if edit := s.edit(); edit != nil {
		return editedSQLStore{db, edit}, connector, nil
	}
	return service.NewSQLStore(db), connector, nil
}

func openBareSQL(dsn string) (*sql.DB, error) {
	db, err := sql.Open("pgx", dsn)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(service.MaxConns)
	db.SetMaxIdleConns(service.MaxConns)
	return db, nil
}

func (s instanceSettings) openPgx() (service.Store, debugpage.Source, error) {
	if s.Variant == bare {
		pool, err := service.NewPgxPool(context.Background(), s.DSN)
		return service.NewPgxStore(pool), nil, err
	}
	cfg, err := s.config()
	if err != nil {
		return nil, nil, err
	}
	cfg.CheckHits = s.CheckHits
	pool, err := service.OpenPgx(context.Background(), s.DSN, cfg)
	if err != nil {
		return nil, nil, err
	}
	if edit := s.edit(); edit != nil {
		return service.NewPgxStore(editedPool{pool, edit}), pool, nil
	}
	return service.NewPgxStore(pool), pool, nil
}
