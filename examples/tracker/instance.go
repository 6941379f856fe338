package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

const (
	instanceVariable = "TRACKER_INSTANCE" // holds the instanceSettings, in JSON
	pagePath         = "/debug/sqlcollapse"
)

// A variant is a way to run the one service.
type variant string

const (
	bare      variant = "bare"      // without sqlcollapse, so that the marks are only comments
	wrapped   variant = "wrapped"   // as it is written
	observing variant = "observing" // in ModeObserve, and with its marks taken out
)

type instanceSettings struct {
	Variant            variant
	Pgx                bool
	DropTag            string
	DSN, Redis, Secret string
}

// instanceMain prints its URL, and serves until its input ends. So it never outlives the program that started it.
func instanceMain(encoded string) (exitCode int) {
	if err := serve(encoded); err != nil {
		fmt.Fprintln(os.Stderr, "tracker instance:", err)
		return 1
	}
	return 0
}

func serve(encoded string) error {
	var s instanceSettings
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	store, source, err := s.openSQL()
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", service.Handler(store))
	if s.Variant == observing {
		mux.Handle(pagePath, debugpage.Handler(source))
	}

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	ended := make(chan error, 2)
	go func() { ended <- http.Serve(listener, mux) }()
	go func() {
		_, err := io.Copy(io.Discard, os.Stdin)
		ended <- err
	}()
	return <-ended
}

func (s instanceSettings) config() (sqlcollapse.Config, error) {
	if s.Variant == observing {
		return sqlcollapse.Config{Mode: sqlcollapse.ModeObserve}, nil
	}
	return service.Config(redis.NewClient(&redis.Options{Addr: s.Redis}), []byte(s.Secret))
}

func (s instanceSettings) openSQL() (service.Store, *sqlcollapse.Connector, error) {
	if s.Variant == bare {
		db, err := openBareSQL(s.DSN)
		return service.NewSQLStore(db), nil, err
	}
	cfg, err := s.config()
	if err != nil {
		return nil, nil, err
	}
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
