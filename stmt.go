package sqlcollapse

import (
	"context"
	"database/sql/driver"
	"slices"

	"github.com/sqlcollapse/sqlcollapse/internal/driverutil"
	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
	"github.com/sqlcollapse/sqlcollapse/internal/stmtcache"
)

var _ interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
} = (*stmt)(nil)

// A stmt is a statement of a virtual connection. It runs as whichever real statement the real connection has for it.
type stmt struct {
	conn   *conn
	text   *sqltext.Text
	pooled *stmtcache.Statement // nil once closed
	ofTx   bool                 // a transaction prepared it
}

func (cn *conn) Prepare(query string) (driver.Stmt, error) {
	return cn.PrepareContext(context.Background(), query)
}

// PrepareContext prepares for real, unless this is a sql.Stmt on its way to a call that may be shared. Each waiter
// has a virtual connection of its own, and must not need a real one just to prepare on it.
func (cn *conn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	c := cn.connector
	s := &stmt{conn: cn, text: c.engine.Texts.Lookup(sql).Kept()}
	origin := driverutil.CalledFrom()
	if origin == driverutil.FromElsewhere {
		s.pooled = c.pool.Statements().Find(s.text.SQL)
	}
	known, mayShare := s.pooled != nil, !cn.pinned() && origin != driverutil.FromConn && c.engine.MayShare(ctx, s.text)
	if t := cn.tx; t != nil {
		// The mark may come only with the call.
		if mayShare = t.Held() && (engine.OnlyReads(s.text) || s.text.Setup != nil); !engine.OnlyReads(s.text) && s.text.Setup == nil {
			t.MakeReal(engine.CauseStatement)
		}
		s.ofTx = !known
	}
	if known && mayShare {
		return s, nil
	}
	if !known {
		s.pooled = c.pool.Statements().Open(s.text.SQL)
	}

	prepare := func(p *pin) error {
		_, err := p.realStmt(ctx, s)
		return err
	}
	var err error
	if mayShare || origin == driverutil.FromPrepare {
		err = cn.borrow(ctx, toPrepare, prepare)
	} else if _, err = cn.use(ctx, engine.Execution{}, toPrepare, prepare); err != nil {
		cn.done(err)
	}
	if err != nil {
		if cn.tx != nil {
			cn.tx.Fail()
		}
		_ = s.Close() // it has nothing that could fail to close
		return nil, err
	}
	if !known && (origin == driverutil.FromPrepare || origin == driverutil.FromElsewhere && cn.tx == nil) {
		s.pooled.Publish()
	}
	return s, nil
}

func (s *stmt) query(args engine.Args) *query {
	return &query{conn: s.conn, text: s.text, stmt: s, args: args}
}

// Close reports the error of closing a real statement that is in use on the pinned connection. That is how lib/pq
// ends a COPY.
func (s *stmt) Close() (err error) {
	if s.pooled == nil {
		return nil
	}
	if last := s.pooled.Release(); last && s.conn.pinned() {
		err = s.conn.pin.closeStmt(s)
	}
	s.pooled = nil
	return err
}

// NumInput leaves counting to the real statement.
func (*stmt) NumInput() int { return -1 }

// Exec and Query are called only by an outer wrapper that predates contexts.
func (s *stmt) Exec(args []driver.Value) (driver.Result, error) {
	return s.ExecContext(context.Background(), argumentsOf(args))
}

func (s *stmt) Query(args []driver.Value) (driver.Rows, error) {
	return s.QueryContext(context.Background(), argumentsOf(args))
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.query(args).exec(ctx)
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.query(args).run(ctx)
}

// A realStmt is a driver's statement that a stmt has to itself for the rest of a lease, as it would on the bare
// driver. Between leases it lies on its connection's shelf.
type realStmt struct {
	driver.Stmt
	user    *stmt
	pooled  *stmtcache.Statement
	session string
}

// unknownSession is equal to no session, not even itself. No engine.SessionID is one byte long.
const unknownSession = "?"

// realStmt returns the statement to run user as, which it prepares if the connection has none.
func (p *pin) realStmt(ctx context.Context, user *stmt) (driver.Stmt, error) {
	for _, s := range p.stmts {
		if s.user == user {
			return s.Stmt, nil
		}
	}
	s := realStmt{user: user, pooled: user.pooled, session: p.sessionID()}
	shelved, preparedIn := p.conn().Statements.Take(s.pooled)
	if s.Stmt = shelved; shelved != nil && (preparedIn != s.session || preparedIn == unknownSession) {
		s.Stmt, _ = nil, shelved.Close() // as in database/sql, nobody is there to be told
	}
	if s.Stmt == nil {
		var err error
		if s.Stmt, err = driverutil.Prepare(ctx, p.conn().Inner, user.text.SQL); err != nil {
			return nil, err
		}
	}
	p.stmts = append(p.stmts, s)
	return s.Stmt, nil
}

// sessionID tells sessions apart where it matters to a statement: MySQL binds the current database when it
// prepares, and a hook may choose that by the tenant.
func (p *pin) sessionID() string {
	if d := p.connector.dialect; d != DialectMySQL && d != DialectAuto {
		return ""
	}
	if id, ok := p.connector.engine.SessionID(p.session); ok {
		return id
	}
	return unknownSession
}

func (p *pin) closeStmt(user *stmt) error {
	i := slices.IndexFunc(p.stmts, func(s realStmt) bool { return s.user == user })
	if i < 0 {
		return nil
	}
	s := p.stmts[i]
	p.stmts = slices.Delete(p.stmts, i, i+1)
	return s.Close()
}

// closeTxStmts comes before a transaction gives its connection up. Behind a pooler, the next one that is begun on
// that connection may reach another session, which lacks them.
func (p *pin) closeTxStmts() {
	p.stmts = slices.DeleteFunc(p.stmts, func(s realStmt) bool {
		if s.user.ofTx {
			_ = s.Close() // if the connection has failed, ending the transaction shows it
		}
		return s.user.ofTx
	})
}

func (p *pin) shelveStmts() {
	for _, s := range p.stmts {
		p.conn().Statements.Put(s.pooled, s.Stmt, s.session)
	}
	clear(p.stmts)
	p.stmts = p.stmts[:0]
}
