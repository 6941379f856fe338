package catalog

import (
	"errors"
	"time"
)

// Calls that stop waiting for a question run alone, which in a stampede costs far more than the wait. So they wait long
// enough for a distant or busy server. Among thousands of schemas a question takes seconds, and that wait would be in
// vain. Such a server only says that it is large when it is first asked, and from then on calls wait briefly.

// Patience is the longest that a call waits for questions which have been sent. Only tests change it, for the
// Catalogs that they make afterwards.
var Patience = time.Second

var errLarge = errors.New("the database is too large for a quick answer")

// Patience returns the value that the variable of that name had when c was made.
func (c *Catalog) Patience() time.Duration { return c.patience }

// BriefWait is how long a call waits where a longer wait would do harm.
func (c *Catalog) BriefWait() time.Duration { return c.patience / 20 }

// patienceLocked returns how long the caller of conn waits for questions.
func (c *Catalog) patienceLocked(conn Conn) time.Duration {
	if c.large {
		return c.BriefWait()
	}
	return min(max(conn.MaxWait, c.BriefWait()), c.patience)
}

func (c *Catalog) patienceOf(conn Conn) time.Duration {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.patienceLocked(conn)
}

// connPatience is how long calls wait for another's question to get its connection. Its dial may hang where theirs
// would not, or its session hook may be what has made the call.
func (c *Catalog) connPatience() time.Duration { return min(c.patience, 5*time.Second) }

// ErrLate says that the catalog has not answered in time.
var ErrLate = errors.New("the catalog has not answered in time")

// Late reports whether Await would return ErrLate at once.
func (c *Catalog) Late() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.lateLocked()
}

func (c *Catalog) lateLocked() bool {
	now := c.clock.Elapsed()
	if q := c.running; q != nil {
		return q.wasSent() && now-q.sentAt >= q.patience && !c.IsLocal()
	}
	return now < c.retryAt
}
