// Package fakepg serves a [fakedb.DB] over PostgreSQL's protocol, so that one set of handlers can test both front ends:
//
//	server := &fakepg.Server{DB: fake, Sample: sample}
//	pool, err := pgxpool.NewWithConfig(ctx, server.PoolConfig())
//
// Connections are in memory, and every wait is one that testing/synctest understands.
//
// The DB's OnConnect runs in the dial and OnReset at each Acquire, both with the client's context. Its other hooks
// and Handle run on the server's goroutine. Their context has none of the client's values, and a cancel request ends it.
//
// An error with a SQLState method is sent with that code. One that stands for a lost connection, such as
// driver.ErrBadConn, closes the connection. A panic happens again in the client's next read.
package fakepg

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// A Server is one fake PostgreSQL.
type Server struct {
	// DB answers the statements. Its Flavor must be Full.
	DB *fakedb.DB

	// Sample returns a row with the types of a statement's columns, or nil if the statement has none. A client asks
	// for those before the statement runs. A handler's row that is shorter is filled up with NULL.
	Sample func(sql string) []driver.Value

	mu       sync.Mutex
	sessions map[uint32]*session // by process ID
	causes   []error             // of the errors that were sent
}

// parsed is kept because parsing reads the environment and files.
var parsed = sync.OnceValue(func() *pgxpool.Config {
	cfg, err := pgxpool.ParseConfig("host=mock.invalid user=test sslmode=disable target_session_attrs=any")
	if err != nil {
		panic(err)
	}
	return cfg
})

// PoolConfig returns pgxpool's defaults, with connections that lead to s and nowhere else.
func (s *Server) PoolConfig() *pgxpool.Config {
	cfg := parsed().Copy()
	cfg.ConnConfig.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	cfg.ConnConfig.DialFunc = s.dial
	cfg.BeforeAcquire = s.reset //nolint:staticcheck // pgx 5.7.0 has no PrepareConn
	return cfg
}

func (s *Server) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	client, server := newPipe()
	if network == cancelNetwork {
		go s.serveCancel(server)
		return client, nil
	}
	conn, err := s.DB.Connector().Connect(ctx)
	if err != nil {
		return nil, err
	}
	ses := newSession(s, server, conn)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil {
		s.sessions = make(map[uint32]*session)
	}
	s.sessions[ses.pid] = ses
	go ses.serve()
	return client, nil
}

// session returns nil if the session has ended.
func (s *Server) session(pid uint32) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[pid]
}

func (s *Server) ended(pid uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, pid)
}

// reset may use the session's connection, because the server is waiting for this client's next message.
func (s *Server) reset(ctx context.Context, c *pgx.Conn) bool {
	ses := s.session(c.PgConn().PID())
	return ses != nil && ses.conn.ResetSession(ctx) == nil
}

func (s *Server) serveCancel(c net.Conn) {
	defer c.Close()
	msg, _ := pgproto3.NewBackend(c, c).ReceiveStartupMessage() // a client that has left asks for nothing
	if request, ok := msg.(*pgproto3.CancelRequest); ok {
		if ses := s.session(request.ProcessID); ses != nil {
			ses.cancelStatement()
		}
	}
}

// A refusal is an error of the server's own.
type refusal struct{ code, message string }

func (r refusal) Error() string    { return r.message }
func (r refusal) SQLState() string { return r.code }

// Fatal returns err for a handler to end the session with, after the client has been sent it.
func Fatal(err error) error { return fatal{err} }

type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

func isFatal(err error) bool { return errors.As(err, new(fatal)) }

func losesConnection(err error) bool {
	var network *net.OpError
	return errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, &network)
}

// response numbers err in the Detail field, where Explain finds it.
func (s *Server) response(err error) *pgproto3.ErrorResponse {
	severity, code := "ERROR", "XX000"
	if isFatal(err) {
		severity = "FATAL"
	}
	var coded interface{ SQLState() string }
	if errors.Is(err, context.Canceled) {
		code = "57014"
		err = refusal{code, "canceling statement due to user request"}
	} else if errors.As(err, &coded) {
		code = coded.SQLState()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.causes = append(s.causes, err)
	return &pgproto3.ErrorResponse{
		Severity: severity, SeverityUnlocalized: severity, Code: code, Message: err.Error(), Detail: strconv.Itoa(len(s.causes) - 1),
	}
}

// Explain returns err, which a client got, so that errors.Is and errors.As also find the handler's error behind it.
func (s *Server) Explain(err error) error {
	var sent *pgconn.PgError
	if !errors.As(err, &sent) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	i, notOurs := strconv.Atoi(sent.Detail)
	if notOurs != nil || i >= len(s.causes) {
		return err
	}
	return explained{err, s.causes[i]}
}

type explained struct{ got, cause error }

func (e explained) Error() string   { return e.got.Error() }
func (e explained) Unwrap() []error { return []error{e.got, e.cause} }

type sessionKey struct{}

// WhenSent calls f once the server has sent the end of its answer to the statement whose handler got ctx. Like
// PostgreSQL, the server holds answers back until a Sync, an error or a full buffer. For any other ctx it does nothing.
func WhenSent(ctx context.Context, f func()) {
	if ses, ok := ctx.Value(sessionKey{}).(*session); ok {
		ses.whenAnswered = append(ses.whenAnswered, f)
	}
}
