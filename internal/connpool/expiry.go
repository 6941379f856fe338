package connpool

import "time"

func (p *Pool) outlived(c *Conn) bool {
	return p.cfg.MaxLifetime > 0 && time.Since(c.born) >= p.cfg.MaxLifetime
}

// watchLocked sets the time at which c, now becoming idle, is to be closed.
func (p *Pool) watchLocked(c *Conn) {
	life, idle := p.cfg.MaxLifetime, p.cfg.MaxIdleTime
	if life == 0 && idle == 0 {
		return
	}
	c.expires = time.Now().Add(idle)
	if end := c.born.Add(life); life > 0 && (idle == 0 || end.Before(c.expires)) {
		c.expires = end
	}
	p.reapByLocked(c.expires)
}

func (p *Pool) reapByLocked(t time.Time) {
	if p.closed || !p.reapAt.IsZero() && !t.Before(p.reapAt) {
		return
	}
	p.reapAt = t
	if p.reaper == nil {
		p.reaper = time.AfterFunc(time.Until(t), p.reap)
	} else {
		p.reaper.Reset(time.Until(t))
	}
}

func (p *Pool) reap() {
	p.mu.Lock()
	p.reapAt = time.Time{}
	now := time.Now()
	expired := p.takeIdleWhereLocked(func(c *Conn) bool {
		switch {
		case now.Before(c.expires):
			p.reapByLocked(c.expires)
			return false
		case p.outlived(c):
			p.stats.MaxLifetimeClosed++
		default:
			p.stats.MaxIdleTimeClosed++
		}
		return true
	})
	p.mu.Unlock()
	_ = p.destroy(expired...) // as in database/sql, nobody is there to be told
}
