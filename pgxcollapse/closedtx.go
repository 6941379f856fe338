package pgxcollapse

import (
	"bytes"
	"context"
	"io"
	"net"
	"reflect"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
)

// recorded is a server's answer to a start-up and then to one statement: AuthenticationOk, ReadyForQuery,
// CommandComplete, ReadyForQuery.
const recorded = "R\x00\x00\x00\x08\x00\x00\x00\x00" + "Z\x00\x00\x00\x05I" + "C\x00\x00\x00\x05\x00" + "Z\x00\x00\x00\x05I"

// closedTx returns a transaction whose connection is closed.
//
// Tx.Conn and Tx.LargeObjects cannot return an error, and nil would crash a program to which pgxpool would only have
// given an error at Begin. So if a held-back transaction cannot begin, they return this one's, whose every use fails.
// pgx makes those only after a start-up and a BEGIN, so it reads recorded answers to the two.
func closedTx(p *Pool) pgx.Tx {
	cfg := p.inner.Config().ConnConfig // a copy
	cfg.Tracer = nil
	// No setting, hook or environment variable may ask for more than is recorded.
	settings := reflect.ValueOf(&cfg.Config).Elem()
	for i := range settings.NumField() {
		if field := settings.Field(i); field.CanSet() {
			field.SetZero()
		}
	}
	unconnected, other := net.Pipe()
	_ = other.Close() // closing a pipe cannot fail
	cfg.Host = "/"    // a socket's directory needs no look-up
	cfg.DialFunc = func(context.Context, string, string) (net.Conn, error) { return unconnected, nil }
	cfg.BuildFrontend = func(io.Reader, io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(bytes.NewBufferString(recorded), io.Discard)
	}
	cfg.BuildContextWatcherHandler = func(*pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: unconnected}
	}

	ctx := context.Background()
	c, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		panic("pgxcollapse: pgx has refused a recorded start-up: " + err.Error())
	}
	defer c.Close(ctx)
	tx, _ := c.Begin(ctx) // its answer is recorded
	return tx
}
