package fakepg

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

// sendBuffer is how much PostgreSQL gathers before it sends without being asked to.
const sendBuffer = 8 << 10

// A fullConn is a connection of the flavor fakedb.Full.
type fullConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.Pinger
	driver.SessionResetter
}

// A session is the server's side of one connection. This file has its messages, and execute.go its statements.
type session struct {
	server *Server
	pid    uint32
	wire   pipeEnd
	conn   fullConn
	types  *pgtype.Map
	cancel atomic.Pointer[context.CancelFunc] // of the latest message

	unsent       []byte
	whenAnswered []func() // for the current message
	whenSent     []func() // for the messages whose answers are in unsent
	broken       bool

	statements map[string]*statement
	portal     portal // only the unnamed one, which is all that pgx uses
	skipping   bool   // after an error, until the next Sync
	tx         driver.Tx
	txOptions  driver.TxOptions
	txFailed   bool
}

func newSession(server *Server, wire pipeEnd, conn driver.Conn) *session {
	return &session{
		server: server, pid: uint32(fakedb.ConnOf(conn).ID), wire: wire, conn: conn.(fullConn),
		types: pgtype.NewMap(), statements: make(map[string]*statement),
	}
}

func (s *session) serve() {
	defer s.close()
	defer func() {
		value := recover()
		s.wire.out.change(func() { s.wire.out.panics = value })
	}()
	client := pgproto3.NewBackend(s.wire, s.wire)
	if _, err := client.ReceiveStartupMessage(); err != nil {
		return
	}
	s.greet()
	for !s.broken {
		msg, err := client.Receive()
		if _, leaves := msg.(*pgproto3.Terminate); leaves || err != nil {
			return
		}
		s.receive(msg)
	}
}

func (s *session) close() {
	s.server.ended(s.pid)
	_ = s.endTx(false) // nobody is left to be told of these errors
	for name := range s.statements {
		s.deallocate(name)
	}
	_ = s.conn.Close()
	_ = s.wire.Close()
}

func (s *session) greet() {
	s.send(&pgproto3.AuthenticationOk{})
	s.send(&pgproto3.ParameterStatus{Name: "client_encoding", Value: "UTF8"})
	s.send(&pgproto3.ParameterStatus{Name: "standard_conforming_strings", Value: "on"})
	// BackendKeyData is written out, because the type of its SecretKey differs between versions of pgx.
	const length, secretKey = 12, 0
	s.unsent = append(s.unsent, 'K')
	for _, field := range []uint32{length, s.pid, secretKey} {
		s.unsent = binary.BigEndian.AppendUint32(s.unsent, field)
	}
	s.ready()
}

// cancelStatement does nothing between two messages.
func (s *session) cancelStatement() {
	if cancel := s.cancel.Load(); cancel != nil {
		(*cancel)()
	}
}

func (s *session) receive(msg pgproto3.FrontendMessage) {
	if _, ok := msg.(*pgproto3.Sync); ok {
		s.ready()
		return
	}
	if s.skipping {
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), sessionKey{}, s))
	defer cancel()
	s.cancel.Store(&cancel)
	err := s.answer(ctx, msg)
	s.whenSent = append(s.whenSent, s.whenAnswered...)
	s.whenAnswered = nil
	if err != nil {
		s.fail(err)
	}
	if _, ok := msg.(*pgproto3.Query); ok {
		s.ready()
	}
}

func (s *session) answer(ctx context.Context, msg pgproto3.FrontendMessage) error {
	switch msg := msg.(type) {
	case *pgproto3.Query:
		return s.simpleQuery(ctx, msg.String)
	case *pgproto3.Parse:
		return s.parse(ctx, msg.Name, msg.Query)
	case *pgproto3.Bind:
		return s.bind(msg)
	case *pgproto3.Describe:
		return s.describe(msg)
	case *pgproto3.Execute:
		return s.execute(ctx, s.portal)
	case *pgproto3.Close:
		if msg.ObjectType == 'S' {
			s.deallocate(msg.Name)
		}
		s.send(&pgproto3.CloseComplete{})
	case *pgproto3.Flush:
		s.flush()
	default:
		return refusal{"0A000", fmt.Sprintf("fakepg does not know %T", msg)}
	}
	return nil
}

func (s *session) simpleQuery(ctx context.Context, sql string) error {
	texts := split(sql)
	if len(texts) == 0 {
		s.send(&pgproto3.EmptyQueryResponse{})
		return s.conn.Ping(ctx)
	}
	for _, text := range texts {
		p := portal{statement: s.server.read(text)}
		if len(p.columns) > 0 {
			s.send(p.description())
		}
		if err := s.execute(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) parse(ctx context.Context, name, sql string) (err error) {
	st := s.server.read(sql)
	if err := s.admit(st); err != nil {
		return err
	}
	if name != "" {
		if s.statements[name] != nil {
			return refusal{"42P05", "prepared statement already exists"}
		}
		if st.prepared, err = s.conn.PrepareContext(ctx, sql); err != nil {
			return err
		}
	}
	s.statements[name] = st
	s.send(&pgproto3.ParseComplete{})
	return nil
}

func (s *session) deallocate(name string) {
	if st := s.statements[name]; st != nil && st.prepared != nil {
		_ = st.prepared.Close() // PostgreSQL has no error for this
	}
	delete(s.statements, name)
}

var errNoStatement = refusal{"26000", "prepared statement does not exist"}

func (s *session) bind(msg *pgproto3.Bind) error {
	st := s.statements[msg.PreparedStatement]
	if st == nil {
		return errNoStatement
	}
	if len(msg.Parameters) != st.params {
		return refusal{"08P01", fmt.Sprintf("%d parameters for a statement that has %d", len(msg.Parameters), st.params)}
	}
	s.portal = portal{statement: st, formats: append([]int16(nil), msg.ResultFormatCodes...)}
	for i, text := range msg.Parameters {
		s.portal.args = append(s.portal.args, driver.NamedValue{Ordinal: i + 1, Value: argument(text)})
	}
	s.send(&pgproto3.BindComplete{})
	return nil
}

func (s *session) describe(msg *pgproto3.Describe) error {
	p := s.portal
	if msg.ObjectType == 'S' {
		p = portal{statement: s.statements[msg.Name]}
		if p.statement == nil {
			return errNoStatement
		}
		// For a parameter of no known type, pgx sends any Go value as text.
		s.send(&pgproto3.ParameterDescription{ParameterOIDs: make([]uint32, p.params)})
	}
	s.send(p.description())
	return nil
}

func (s *session) fail(err error) {
	if losesConnection(err) {
		s.flush()
		s.broken = true
		return
	}
	s.skipping = true
	s.txFailed = s.tx != nil
	s.send(s.server.response(err))
	s.flush()
	s.broken = s.broken || isFatal(err)
}

func (s *session) ready() {
	status := byte('I')
	if s.txFailed {
		status = 'E'
	} else if s.tx != nil {
		status = 'T'
	}
	s.skipping = false
	s.send(&pgproto3.ReadyForQuery{TxStatus: status})
	s.flush()
}

func (s *session) send(msg pgproto3.BackendMessage) {
	var err error
	if s.unsent, err = msg.Encode(s.unsent); err != nil {
		panic(err)
	}
}

func (s *session) flush() {
	for _, f := range s.whenSent {
		f()
	}
	s.whenSent = nil
	if !s.broken && len(s.unsent) > 0 {
		_, err := s.wire.Write(s.unsent)
		s.broken = err != nil
	}
	s.unsent = s.unsent[:0]
}
