package pgxcollapse

import (
	"context"
	"io"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
)

// deadTx returns a transaction whose connection is closed. Tx.Conn and Tx.LargeObjects cannot return an error, so
// if a transaction that was held back cannot begin, they return this one's, whose every use fails. Only pgx can
// make those, and only after a server has greeted it.
func deadTx() pgx.Tx {
	client, server := net.Pipe()
	go greet(server)
	ctx := context.Background()
	cfg := must(pgx.ParseConfig("host=localhost sslmode=disable channel_binding=disable target_session_attrs=any"))
	cfg.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"localhost"}, nil }
	cfg.DialFunc = func(context.Context, string, string) (net.Conn, error) { return client, nil }
	c := must(pgx.ConnectConfig(ctx, cfg))
	defer c.Close(ctx)
	return must(c.Begin(ctx))
}

// greet answers a start-up and one statement.
func greet(c net.Conn) {
	defer c.Close()
	server := pgproto3.NewBackend(c, c)
	for _, answer := range []pgproto3.BackendMessage{&pgproto3.AuthenticationOk{}, &pgproto3.CommandComplete{}} {
		if _, err := c.Read(make([]byte, 1<<16)); err != nil {
			return
		}
		server.Send(answer)
		server.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		_ = server.Flush() // the next read fails too
	}
	_, _ = io.Copy(io.Discard, c)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic("pgxcollapse: the transaction has no connection: " + err.Error())
	}
	return v
}
