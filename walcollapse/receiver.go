package walcollapse

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// senderTimeout is how long either end of the replication connection waits for a sign of life. A server that is busy
// with a large transaction gives one only after half of it.
const senderTimeout = 12 * time.Second

// A receiver reads the replication connection. It uses the socket directly, since another goroutine writes meanwhile.
type receiver struct {
	conn    *conn
	decoder *decoder
	ledger  *ledger
}

func newReceiver(n *session) *receiver {
	return &receiver{conn: n.replication, decoder: newDecoder(versionOf(n.replication), &n.source.rows), ledger: n.ledger}
}

func (r *receiver) run(ctx context.Context) error {
	socket := r.conn.Conn()
	stop := context.AfterFunc(ctx, func() { _ = socket.SetDeadline(time.Now()) })
	defer stop()
	for {
		if err := socket.SetReadDeadline(time.Now().Add(senderTimeout)); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := r.receive(); err != nil {
			return fmt.Errorf("reading the stream: %w", err)
		}
	}
}

func (r *receiver) receive() error {
	message, err := r.conn.Frontend().Receive()
	switch m := message.(type) {
	case *pgproto3.CopyData:
		return r.handle(m.Data)
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(m)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errors.New("the server is shutting down")
	}
	return err
}

func (r *receiver) handle(data []byte) error {
	switch {
	case len(data) == 0:
		return nil
	case data[0] == pglogrepl.PrimaryKeepaliveMessageByteID:
		// The server sends one whenever it has read all that is on disk.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		if err != nil {
			return err
		}
		r.ledger.advance(keepalive.ServerWALEnd)
		if keepalive.ReplyRequested {
			return r.send(appendStatus(nil, keepalive.ServerWALEnd, 0, false))
		}
	case data[0] == pglogrepl.XLogDataByteID:
		wal, err := pglogrepl.ParseXLogData(data[1:])
		if err != nil {
			return err
		}
		committed, err := r.decoder.decode(wal.WALData)
		if err != nil {
			return err
		}
		if committed != nil {
			r.ledger.commit(committed)
		}
	}
	return nil
}

// acknowledge lets the server discard the WAL up to position, and asks for a sign of life. Call it only with a position
// that was reached before synchronous_standby_names was last seen not to name the stream.
//
// The second message takes the position back, though the slot keeps it. The server never counts a reader that has
// flushed nothing as a standby, whatever that setting becomes.
func (r *receiver) acknowledge(position pglogrepl.LSN) error {
	messages := appendStatus(nil, 0, position, false)
	return r.send(appendStatus(messages, 0, 0, true))
}

func (r *receiver) send(messages []byte) error {
	socket := r.conn.Conn()
	if err := socket.SetWriteDeadline(time.Now().Add(answerTimeout)); err != nil {
		return err
	}
	_, err := socket.Write(messages)
	return err
}

// appendStatus appends a standby status update. pglogrepl's own cannot say that nothing was flushed.
func appendStatus(to []byte, written, flushed pglogrepl.LSN, wantReply bool) []byte {
	const applied, clock = 0, 0
	status := []byte{pglogrepl.StandbyStatusUpdateByteID}
	for _, field := range []uint64{uint64(written), uint64(flushed), applied, clock} {
		status = binary.BigEndian.AppendUint64(status, field)
	}
	status, _ = binary.Append(status, binary.BigEndian, wantReply) // It cannot fail for a bool.
	to, _ = (&pgproto3.CopyData{Data: status}).Encode(to)          // It fails only for a gigabyte.
	return to
}
