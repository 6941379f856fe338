package main

import (
	"context"
	"database/sql/driver"
	"log"
	"log/slog"
	"os"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// The stream looks for its server's socket in a folder that has none, and the handle has to work all the same.
func connect(inner driver.Connector) (_ *sqlcollapse.Connector, verify func()) {
	folder, err := os.Getwd()
	must(err)
	stream, err := walcollapse.New("host='"+folder+"'", walcollapse.Config{Logger: slog.New(slog.DiscardHandler)})
	must(err)
	connector, err := sqlcollapse.NewConnector(inner, sqlcollapse.Config{Changes: stream, Dialect: sqlcollapse.DialectPostgres})
	must(err)
	return connector, func() {
		if stream.Ready(context.Background()) == nil || connector.Stats().Stream.Problem == "" {
			log.Fatal("a stream with no server reports no problem")
		}
		must(stream.Close())
	}
}
