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

// A stmt is a statement of a virtual connection.
type stmt struct {
	prepared
	conn *conn
}

// A prepared statement runs as whichever real statement the real connection has for it.
type prepared struct {
	text   *sqltext.Text
	pooled *stmtcache.Statement // nil once closed
	ofTx   bool                 // a transaction prepared it
}

func (cn *conn) Prepare(query string) (driver.Stmt, error) {
	return cn.PrepareContext(context.Background(), query)
}

// PrepareContext prepares for real, unless this is a sql.Stmt on its way to a call that may be shared. Each waiting
// caller has a virtual connection of its own, and must not need a real one just to prepare on it.
func (cn *conn) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	c := cn.connector
	s := &stmt{prepared{text: c.engine.Texts.Lookup(sql).Owned()}, cn}
	origin := driverutil.CalledFrom()
	if origin == driverutil.FromElsewhere {
		s.pooled = c.pool.Statements().Find(s.text.SQL)
	}
	known := s.pooled != nil
	var mayShare bool
	if t := cn.tx; t != nil {
		if !engine.OnlyReads(s.text) && s.text.Setup == nil {
			t.MakeOrdinary(engine.CauseStatement)
		}
		mayShare = t.HeldBack() // the mark may come only with the call
		s.ofTx = !known
	} else {
		mayShare = !cn.lease.held() && origin != driverutil.FromConn && c.engine.MayShare(ctx, s.text)
	}
	if known && mayShare {
		return s, nil
	}
	if !known {
		s.pooled = c.pool.Statements().Open(s.text.SQL)
	}
	if err := s.prepareNow(ctx, mayShare || origin == driverutil.FromPrepare); err != nil {
		return nil, err
	}
	if !known && (origin == driverutil.FromPrepare || origin == driverutil.FromElsewhere && cn.tx == nil) {
		s.pooled.Publish()
	}
	return s, nil
}

// prepareNow has the driver prepare s, and closes s if that fails. briefly says that the conn need not keep its lease.
func (s *stmt) prepareNow(ctx context.Context, briefly bool) (err error) {
	cn := s.conn
	prepare := func(l *lease) error {
		_, err := l.realStmt(ctx, &s.prepared)
		return err
	}
	if briefly {
		err = cn.useBriefly(ctx, true, prepare)
	} else {
		_, err = cn.use(ctx, engine.Execution{}, true, prepare)
	}
	if err == nil {
		return nil
	}
	if !briefly {
		cn.statementEnded(err)
	}
	if cn.tx != nil {
		cn.tx.Fail()
	}
	_ = s.Close() // it has nothing that could fail to close
	return err
}

// Close reports the error of closing a real statement that is in use on the conn's lease. That is how lib/pq
// ends a COPY.
func (s *stmt) Close() (err error) {
	if s.pooled == nil {
		return nil
	}
	last := s.pooled.Release()
	if last && s.conn.lease.held() {
		err = s.conn.lease.closeStmt(&s.prepared)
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
	return s.conn.exec(ctx, statement{s.text, &s.prepared, args})
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.newQuery(s.text, &s.prepared, args).run(ctx)
}

// A realStmt is a driver's statement that a stmt has to itself for the rest of a lease, as it would on the bare
// driver. Between leases its connection keeps it.
type realStmt struct {
	driver.Stmt
	user    *prepared
	pooled  *stmtcache.Statement
	session string
}

// unknownSession is equal to no session, not even itself. No engine.SessionID is one byte long.
const unknownSession = "?"

// realStmt returns the statement to run user as, which it prepares if the connection has none.
func (l *lease) realStmt(ctx context.Context, user *prepared) (driver.Stmt, error) {
	for _, s := range l.stmts {
		if s.user == user {
			return s.Stmt, nil
		}
	}
	s := realStmt{user: user, pooled: user.pooled, session: l.sessionID()}
	earlier, preparedIn := l.conn().Statements.Take(s.pooled)
	if preparedIn == s.session && preparedIn != unknownSession {
		s.Stmt = earlier
	} else if earlier != nil {
		_ = earlier.Close() // as in database/sql, nobody is there to be told
	}
	if s.Stmt == nil {
		var err error
		if s.Stmt, err = driverutil.Prepare(ctx, l.conn().Inner, user.text.SQL); err != nil {
			return nil, err
		}
	}
	l.stmts = append(l.stmts, s)
	return s.Stmt, nil
}

// sessionID tells sessions apart where it matters to a statement: MySQL binds the current database when it
// prepares, and a hook may choose that by the tenant.
func (l *lease) sessionID() string {
	if d := l.connector.dialect; d != DialectMySQL && d != DialectAuto {
		return ""
	}
	if id, ok := l.connector.engine.SessionID(l.session); ok {
		return id
	}
	return unknownSession
}

func (l *lease) closeStmt(user *prepared) error {
	i := slices.IndexFunc(l.stmts, func(s realStmt) bool { return s.user == user })
	if i < 0 {
		return nil
	}
	s := l.stmts[i]
	l.stmts = slices.Delete(l.stmts, i, i+1)
	return s.Close()
}

// closeTxStmts comes before a transaction gives its connection up. Behind a pooler, the next one that is begun on
// that connection may reach another session, which lacks them.
func (l *lease) closeTxStmts() {
	l.stmts = slices.DeleteFunc(l.stmts, func(s realStmt) bool {
		if s.user.ofTx {
			_ = s.Close() // if the connection has failed, ending the transaction shows it
		}
		return s.user.ofTx
	})
}

func (l *lease) putStmtsBack() {
	for _, s := range l.stmts {
		l.conn().Statements.Put(s.pooled, s.Stmt, s.session)
	}
	clear(l.stmts)
	l.stmts = l.stmts[:0]
}
