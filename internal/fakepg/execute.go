package fakepg

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// admit refuses all but the end of a transaction that has failed.
func (s *session) admit(st *statement) error {
	if s.txFailed && st.verb() != "commit" && st.verb() != "rollback" {
		return refusal{"25P02", "current transaction is aborted"}
	}
	return nil
}

func (s *session) execute(ctx context.Context, p portal) error {
	if err := s.admit(p.statement); err != nil {
		return err
	}
	tag := strings.ToUpper(p.verb())
	var err error
	switch {
	case p.verb() == "begin":
		err = s.begin(ctx, txOptions(p.words))
	case strings.HasSuffix(p.words, " and chain"):
		err = s.chain(ctx, p.verb() == "commit" && !s.txFailed)
	case p.verb() == "commit" && !s.txFailed:
		err = s.endTx(true)
	case p.verb() == "rollback" && strings.Contains(p.words, " to "):
		s.txFailed = false
		_, err = s.exec(ctx, p)
	case p.verb() == "commit" || p.verb() == "rollback":
		tag = "ROLLBACK"
		err = s.endTx(false)
	case len(p.columns) == 0:
		tag, err = s.exec(ctx, p)
	default:
		tag, err = s.query(ctx, p)
	}
	if err == nil {
		s.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	}
	return err
}

func txOptions(words string) driver.TxOptions {
	opts := driver.TxOptions{ReadOnly: strings.Contains(words, "read only")}
	for _, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		if strings.Contains(words, strings.ToLower(level.String())) {
			opts.Isolation = driver.IsolationLevel(level)
		}
	}
	return opts
}

func (s *session) begin(ctx context.Context, opts driver.TxOptions) (err error) {
	if s.tx != nil {
		return nil // PostgreSQL only warns
	}
	s.txOptions = opts
	s.tx, err = s.conn.BeginTx(ctx, opts)
	return err
}

// chain ends the transaction and begins another like it.
func (s *session) chain(ctx context.Context, commit bool) error {
	if s.tx == nil {
		return refusal{"25P01", "AND CHAIN can only be used in transaction blocks"}
	}
	if err := s.endTx(commit); err != nil {
		return err
	}
	return s.begin(ctx, s.txOptions)
}

func (s *session) endTx(commit bool) error {
	tx := s.tx
	s.tx = nil
	s.txFailed = false
	switch {
	case tx == nil:
		return nil
	case commit:
		return tx.Commit()
	}
	return tx.Rollback()
}

func (s *session) exec(ctx context.Context, p portal) (tag string, err error) {
	var result driver.Result
	if p.prepared != nil {
		result, err = p.prepared.(driver.StmtExecContext).ExecContext(ctx, p.args)
	} else {
		result, err = s.conn.ExecContext(ctx, p.sql, p.args)
	}
	if err != nil {
		return "", err
	}
	affected, err := result.RowsAffected()
	return fmt.Sprint(strings.ToUpper(p.verb()), " ", affected), err
}

func (s *session) query(ctx context.Context, p portal) (tag string, err error) {
	var rows driver.Rows
	if p.prepared != nil {
		rows, err = p.prepared.(driver.StmtQueryContext).QueryContext(ctx, p.args)
	} else {
		rows, err = s.conn.QueryContext(ctx, p.sql, p.args)
	}
	if err != nil {
		return "", err
	}
	defer func() {
		if closeErr := rows.Close(); err == nil {
			err = closeErr
		}
	}()
	values, count := make([]driver.Value, len(rows.Columns())), 0
	for ; !s.broken; count++ {
		if err := rows.Next(values); err == io.EOF {
			break
		} else if err != nil {
			return "", err
		}
		row, err := p.encode(s.types, values)
		if err != nil {
			return "", err
		}
		s.send(row)
		if len(s.unsent) >= sendBuffer {
			s.flush()
		}
	}
	return fmt.Sprint("SELECT ", count), nil
}
