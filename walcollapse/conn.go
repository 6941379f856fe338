package walcollapse

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// applicationName is fixed, so that the stream can tell whether synchronous_standby_names means it.
	applicationName = "walcollapse"

	// answerTimeout is how long a statement may take before the link counts as lost.
	answerTimeout = 5 * time.Second
)

// settings override those of the role and the database. They are sent when connecting, and never by SET, which a
// pooler would pass on to the application's own sessions.
var settings = []string{
	// Two values must have the same text only if they are the same, and an argument must be spelt as its column is.
	"client_encoding=UTF8", "extra_float_digits=3", "DateStyle=ISO", "TimeZone=UTC",

	// A logical message must reach the disk, and must not wait for a standby.
	"synchronous_commit=local", "default_transaction_read_only=off", `default_transaction_isolation=read\ committed`,

	// No function or table of a user's takes the place of the server's.
	"search_path=pg_catalog,pg_temp",

	// The statements are planned once, and stay cheap if the catalogs grow afterwards.
	"plan_cache_mode=force_generic_plan", "enable_seqscan=off", "jit=off", "max_parallel_workers_per_gather=0",

	// The stream has its own limits. The server frees the slot and the connections of one that has vanished.
	"statement_timeout=0", "lock_timeout=0", "tcp_keepalives_idle=60",
	fmt.Sprint("wal_sender_timeout=", senderTimeout.Milliseconds()),
}

// parseDSN keeps of dsn only what it takes to connect, so that the application's own DSN will do.
func parseDSN(dsn string) (*pgconn.Config, error) {
	server, err := pgconn.ParseConfig(dsn)
	if err != nil {
		// pgconn's message quotes the DSN, and cannot always find the password in one that is malformed.
		why := err.Error()[strings.LastIndex(err.Error(), "`: ")+len("`: "):]
		if strings.Contains(err.Error(), "failed to parse as") {
			why = "it is neither a URL nor keyword=value pairs"
		}
		return nil, errors.New("walcollapse: bad DSN: " + why)
	}
	server.RuntimeParams = map[string]string{
		"application_name": applicationName,
		"options":          server.RuntimeParams["options"] + " -c " + strings.Join(settings, " -c "),
	}
	return server, nil
}

// A conn is a connection that counts its statements. It is for one goroutine at a time.
type conn struct {
	*pgconn.PgConn
	statements *atomic.Int64
	prepared   map[string]string // names by SQL
}

func (s *source) connect(ctx context.Context, replication bool) (*conn, error) {
	server := s.server.Copy()
	if replication {
		server.RuntimeParams["replication"] = "database"
	}
	// Each of several hosts gets its own time, so that a dead one does not hide the next.
	if server.ConnectTimeout == 0 {
		server.ConnectTimeout = answerTimeout
	}
	c, err := pgconn.ConnectConfig(ctx, server)
	if err != nil {
		return nil, err
	}
	return &conn{PgConn: c, statements: &s.statements, prepared: map[string]string{}}, nil
}

// ask returns the rows of a prepared statement, with NULL as the empty string.
func (c *conn) ask(ctx context.Context, sql string, args ...string) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	name, ok := c.prepared[sql]
	if !ok {
		name = fmt.Sprint("walcollapse_", len(c.prepared))
		if _, err := c.Prepare(ctx, name, sql, nil); err != nil {
			return nil, err
		}
		c.prepared[sql] = name
	}
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	c.statements.Add(1)
	result := c.ExecPrepared(ctx, name, values, nil, nil).Read()
	return texts(result), result.Err
}

// askRow is ask for a statement that has one row.
func (c *conn) askRow(ctx context.Context, sql string, args ...string) ([]string, error) {
	rows, err := c.ask(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return onlyRow(rows)
}

// askOnce is askRow in the simple protocol, which is all that a replication connection has.
func (c *conn) askOnce(ctx context.Context, sql string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	c.statements.Add(1)
	results, err := c.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	var rows [][]string
	for _, result := range results {
		rows = append(rows, texts(result)...)
	}
	return onlyRow(rows)
}

func onlyRow(rows [][]string) ([]string, error) {
	if len(rows) != 1 {
		return nil, fmt.Errorf("the server sent %d rows in place of one", len(rows))
	}
	return rows[0], nil
}

func texts(result *pgconn.Result) [][]string {
	rows := make([][]string, len(result.Rows))
	for i, values := range result.Rows {
		rows[i] = make([]string, len(values))
		for j, value := range values {
			rows[i][j] = string(value)
		}
	}
	return rows
}

// close does nothing if c is nil.
func (c *conn) close() {
	if c == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.Close(ctx) // The socket is closed in any case.
}
