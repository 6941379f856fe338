package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// answerFor is how long an answer to TxQuestion decides whether transactions are held back.
	answerFor = time.Minute

	// severalFor is how long none is held back after the handle was seen to reach several servers.
	severalFor = 10 * time.Minute

	maxSessions  = 4096
	maxServerIDs = 16
)

// servers remembers the answers to TxQuestion, so that a transaction which could not share is an ordinary one from
// its start. They go by session, since a hook may choose the server or the level by the tenant.
type servers struct {
	answered atomic.Bool // at least once
	doubtful atomic.Bool // some session has had an obstacle

	mu       sync.Mutex
	sessions map[string]*sessionServers
	asking   map[string]chan struct{} // by session; closed when the call that asks first has its answer
}

type sessionServers struct {
	askedAt       time.Time
	stricterLevel bool     // the default is not READ COMMITTED
	unknown       bool     // the server does not understand the question
	ids           []string // the latest last
	severalAt     time.Time
}

func (s *sessionServers) obstacle(defaultLevel bool) TxCause {
	switch recent := time.Since(s.askedAt) < answerFor; {
	case !s.severalAt.IsZero() && time.Since(s.severalAt) < severalFor:
		return CauseServers
	case recent && s.unknown:
		return CauseUnknown
	case recent && s.stricterLevel && defaultLevel:
		return CauseIsolation
	}
	return ""
}

// note takes in an answer, or nil if the server has refused the question.
func (ss *servers) note(session string, answer *serverAnswer) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.sessions[session]
	if s == nil {
		if ss.sessions == nil || len(ss.sessions) >= maxSessions {
			ss.sessions = make(map[string]*sessionServers)
		}
		s = new(sessionServers)
		ss.sessions[session] = s
	}
	s.askedAt = time.Now()
	s.unknown = answer == nil
	if answer != nil {
		ss.answered.Store(true)
		s.stricterLevel = !answer.defaultReadCommitted
		s.noteID(answer.id)
	}
	if s.unknown || s.stricterLevel || !s.severalAt.IsZero() {
		ss.doubtful.Store(true)
	}
}

// noteID tells several servers from a restart or a failover: after those the earlier server never answers again.
func (s *sessionServers) noteID(id string) {
	i := slices.Index(s.ids, id)
	switch {
	case i >= 0 && i == len(s.ids)-1:
		return
	case i >= 0:
		s.severalAt = s.askedAt
		s.ids = slices.Delete(s.ids, i, i+1)
	case len(s.ids) == maxServerIDs:
		s.ids = slices.Delete(s.ids, 0, 1)
	}
	s.ids = append(s.ids, strings.Clone(id))
}

// serverObstacle returns what the servers have lately said against holding back a transaction that begins under ctx.
func (e *Engine[R]) serverObstacle(ctx context.Context, defaultLevel bool) TxCause {
	ss := &e.transactions.servers
	if !ss.doubtful.Load() {
		return ""
	}
	session, _ := e.SessionID(ctx)
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if s := ss.sessions[session]; s != nil {
		return s.obstacle(defaultLevel)
	}
	return ""
}

// LevelKnown reports whether a held-back transaction has named its level, or the server has told its default.
func (tx *Tx) LevelKnown() bool { return !tx.defaultLevel || tx.shared.servers.answered.Load() }

// checkServers comes before a marked read of a held-back transaction, and makes that ordinary if the servers are not
// fit. It asks them if nobody has lately, which also shows which context values BEGIN reads.
func (c *call[R]) checkServers(ctx context.Context) error {
	tx, ss := c.Tx, &c.transactions.servers
	var patience <-chan time.Time // for all its waits together, since one asker after another may fail
	waitedTooLong := false
	for !tx.server.checked && tx.HeldBack() {
		tx.server.session, _ = c.SessionID(c.values(ctx).Session)
		step, otherAsker := ss.nextStep(tx, waitedTooLong)
		switch step {
		case serversKnown:
			tx.server.checked = true
		case askAgain:
			if c.askServers(ctx) != nil {
				tx.resume() // in an outage a cached result may still answer, and any other read gets the error itself
			}
		case askFirst:
			if err := c.askServersFirst(ctx); err != nil {
				return err
			}
		case askBeside:
			if err := c.askServers(ctx); err != nil {
				return err
			}
		case awaitAnswer:
			if patience == nil {
				patience = time.After(c.cfg.Flights.MaxFlightAge)
			}
			select {
			case <-otherAsker:
			case <-patience:
				waitedTooLong = true
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

type checkStep uint8

const (
	serversKnown checkStep = iota
	askAgain               // the answer is old, and the others go by it meanwhile
	askFirst               // there is no answer, and the others wait for this one
	askBeside              // another call asks first, but hangs or may be waiting for this one's connection
	awaitAnswer
)

func (ss *servers) nextStep(tx *Tx, waitedTooLong bool) (_ checkStep, otherAsker <-chan struct{}) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	s := ss.sessions[tx.server.session]
	otherAsker = ss.asking[tx.server.session]
	needsNoAnswer := !tx.defaultLevel && ss.answered.Load()
	switch {
	case s == nil && needsNoAnswer:
		return serversKnown, nil
	case s == nil && otherAsker == nil:
		if ss.asking == nil {
			ss.asking = make(map[string]chan struct{})
		}
		ss.asking[tx.server.session] = make(chan struct{})
		return askFirst, nil
	case s == nil && (waitedTooLong || tx.conn.Connected()):
		return askBeside, nil
	case s == nil:
		return awaitAnswer, otherAsker
	case time.Since(s.askedAt) >= answerFor && !needsNoAnswer:
		s.askedAt = time.Now()
		return askAgain, nil
	}
	if why := s.obstacle(tx.defaultLevel); why != "" {
		tx.MakeOrdinary(why)
	}
	return serversKnown, nil
}

func (c *call[R]) askServersFirst(ctx context.Context) error {
	ss := &c.transactions.servers
	session := c.Tx.server.session // asking may change it
	defer func() {
		ss.mu.Lock()
		defer ss.mu.Unlock()
		close(ss.asking[session])
		delete(ss.asking, session)
	}()
	return c.askServers(ctx)
}

func (c *call[R]) askServers(ctx context.Context) error {
	tx := c.Tx
	if _, err := tx.CatchUp(ctx, Execution{}); err != nil {
		return err
	}
	tx.server.session, _ = c.SessionID(c.values(ctx).Session) // beginning may have shown which values the hooks read
	err := tx.askServer(ctx)
	if err == errUnknownServer || refusedQuestion(err) {
		c.transactions.servers.note(tx.server.session, nil)
		tx.resume()
		return nil
	}
	return err
}
