package fakepg

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// A pipeEnd is one end of a connection in memory. Unlike with net.Pipe a write never waits for the reader, so a
// client can send a whole pipeline before it reads, as it can on a socket.
type pipeEnd struct{ in, out *stream }

// A stream is one direction of a connection.
type stream struct {
	mu       sync.Mutex
	changed  sync.Cond
	chunks   [][]byte
	ended    bool // the writer has closed its end
	unwanted bool // the reader has closed its end
	panics   any  // what the reader panics with after the last chunk
	deadline time.Time
	timer    *time.Timer
}

func newPipe() (client, server pipeEnd) {
	up, down := new(stream), new(stream)
	up.changed.L = &up.mu
	down.changed.L = &down.mu
	return pipeEnd{in: down, out: up}, pipeEnd{in: up, out: down}
}

// change runs f under the lock, and wakes the reader.
func (s *stream) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.changed.Broadcast()
}

func (p pipeEnd) Read(b []byte) (int, error) {
	s := p.in
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.unwanted:
			return 0, net.ErrClosed
		case !s.deadline.IsZero() && !time.Now().Before(s.deadline):
			return 0, os.ErrDeadlineExceeded
		case len(s.chunks) > 0:
			return s.take(b), nil
		case s.panics != nil:
			value := s.panics
			s.panics = nil
			panic(value)
		case s.ended:
			return 0, io.EOF
		}
		s.changed.Wait()
	}
}

func (s *stream) take(b []byte) int {
	n := copy(b, s.chunks[0])
	s.chunks[0] = s.chunks[0][n:]
	if len(s.chunks[0]) == 0 {
		s.chunks[0] = nil
		s.chunks = s.chunks[1:]
	}
	return n
}

func (p pipeEnd) Write(b []byte) (n int, err error) {
	s := p.out
	s.change(func() {
		if s.ended || s.unwanted {
			err = &net.OpError{Op: "write", Err: net.ErrClosed}
			return
		}
		s.chunks = append(s.chunks, bytes.Clone(b))
		n = len(b)
	})
	return n, err
}

func (p pipeEnd) Close() error {
	p.in.change(func() { p.in.unwanted = true })
	p.out.change(func() { p.out.ended = true })
	return p.SetDeadline(time.Time{})
}

func (p pipeEnd) SetReadDeadline(t time.Time) error {
	s := p.in
	s.change(func() {
		s.deadline = t
		if s.timer != nil {
			s.timer.Stop()
		}
		if wait := time.Until(t); wait > 0 {
			s.timer = time.AfterFunc(wait, func() { s.change(func() {}) })
		}
	})
	return nil
}

func (p pipeEnd) SetDeadline(t time.Time) error  { return p.SetReadDeadline(t) }
func (pipeEnd) SetWriteDeadline(time.Time) error { return nil }
func (pipeEnd) LocalAddr() net.Addr              { return cancelAddr{} }
func (pipeEnd) RemoteAddr() net.Addr             { return cancelAddr{} }

// pgx sends a cancel request to its connection's remote address. That has a network of its own, so that the server
// can tell such a dial from a new session.
const cancelNetwork = "fakepg-cancel"

type cancelAddr struct{}

func (cancelAddr) Network() string { return cancelNetwork }
func (cancelAddr) String() string  { return "fakepg" }
