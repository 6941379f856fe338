package pgxcollapse

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sqlcollapse/sqlcollapse/pgxcollapse/internal/replay"
)

// liveRows are rows with something to do once they have closed, such as giving their connection back.
type liveRows struct {
	pgx.Rows
	conn conn            // to give back, if set
	end  func(err error) // gets the rows' error, unless that is the reader's own
	done func()          // comes last

	closed  bool
	misread bool // the error is from Scan or Values
}

// errUnfinished stands for the error of a statement that has none to show, as after a panic.
var errUnfinished = errors.New("pgxcollapse: the statement did not finish")

func (r *liveRows) Close() {
	if r.closed {
		return
	}
	r.closed = true
	err := errUnfinished
	defer func() { // a tracer may panic
		if r.done != nil {
			defer r.done()
		}
		if r.conn.Conn != nil {
			defer r.conn.Release()
		}
		if r.end != nil {
			r.end(err)
		}
	}()
	r.Rows.Close()
	err = r.Err()
	if r.misread {
		err = nil
	}
}

func (r *liveRows) Next() bool {
	if r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *liveRows) Scan(dest ...any) error { return r.closeAfter(r.Rows.Scan(dest...)) }

func (r *liveRows) Values() ([]any, error) {
	values, err := r.Rows.Values()
	return values, r.closeAfter(err)
}

func (r *liveRows) closeAfter(err error) error {
	if err != nil {
		r.misread = true
		r.Close()
	}
	return err
}

// failEarly returns rows, or else their error if that comes before the first of them.
func failEarly(rows *liveRows) (pgx.Rows, error) {
	found := rows.Rows.Next()
	if err := rows.Err(); !found && err != nil {
		rows.Close()
		return nil, err
	}
	rows.Rows = &peekedRows{Rows: rows.Rows, unread: found}
	return rows, nil
}

// peekedRows have had one call of Next that their reader has not made yet.
type peekedRows struct {
	pgx.Rows
	unread bool
}

func (r *peekedRows) Next() bool {
	if r.unread {
		r.unread = false
		return true
	}
	return r.Rows.Next()
}

func (r *peekedRows) Close() {
	r.unread = false
	r.Rows.Close()
}

// failed returns what Query does when it fails: the rows must be there, for callers who look only at their error.
func failed(err error) (pgx.Rows, error) { return failedRows{replay.NoRows, err}, err }

func orFailed(rows pgx.Rows, err error) (pgx.Rows, error) {
	if err != nil {
		return failed(err)
	}
	return rows, nil
}

type failedRows struct {
	pgx.Rows
	err error
}

func (failedRows) Close()                                       {}
func (failedRows) Next() bool                                   { return false }
func (failedRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (r failedRows) Err() error                                 { return r.err }
func (r failedRows) Scan(...any) error                          { return r.err }
func (r failedRows) Values() ([]any, error)                     { return nil, r.err }

// A row is what QueryRow returns.
type row struct{ rows pgx.Rows }

var errDriverBytes = errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")

func (r row) Scan(dest ...any) error {
	defer r.rows.Close()
	if err := r.rows.Err(); err != nil {
		return err
	}
	for _, d := range dest {
		if _, ok := d.(*pgtype.DriverBytes); ok {
			return errDriverBytes
		}
	}
	found := r.rows.Next()
	if found {
		_ = r.rows.Scan(dest...) // Err has it
	}
	r.rows.Close()
	if err := r.rows.Err(); found || err != nil {
		return err
	}
	return pgx.ErrNoRows
}
