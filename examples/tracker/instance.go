package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/sqlcollapse/sqlcollapse/debugpage"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

const (
	instanceVariable = "TRACKER_INSTANCE" // holds the instanceSettings, in JSON
	pagePath         = "/debug/sqlcollapse"
)

type instanceSettings struct {
	Variant            variant
	Pgx                bool
	CheckHits          float64
	DropTag            string
	DSN, Redis, Secret string
	StreamDSN          string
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
	open := s.openSQL
	if s.Pgx {
		open = s.openPgx
	}
	store, source, err := open()
	if err != nil {
		return err
	}
	if s.Variant == wrapped {
		store = service.Tagged(store)
	}
	mux := http.NewServeMux()
	mux.Handle("/", service.Handler(store))
	if s.Variant == observing || s.Variant == following {
		mux.Handle(pagePath, debugpage.Handler(source))
	}
	mux.Handle(missedPath, serveMissedEvictions(source))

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
