package connpool

import "database/sql"

// Spare reports whether a place is free.
func (p *Pool) Spare() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.places < p.limitLocked()
}

// Busy reports whether MaxOpen is set and at least half of it is in use.
func (p *Pool) Busy() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.seated() && 2*p.places >= p.cfg.MaxOpen
}

// Dialled reports whether a dial has ended, well or not.
func (p *Pool) Dialled() bool { return p.dialled.Load() }

// InTransaction reports whether a connection was given back in a transaction that has not ended since.
func (p *Pool) InTransaction() bool { return p.inTx.Load() > 0 }

// Altered reports whether some connection, and whether every one, was given back with a changed session.
func (p *Pool) Altered() (some, all bool) {
	altered := int(p.altered.Load())
	if altered == 0 {
		return false, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return true, altered >= p.open
}

// Doubt says that the connections which are idle now may be dead. Flights then dial in their place, and so does
// the first call on a new virtual connection, which is what database/sql asks for on its last try.
func (p *Pool) Doubt() { p.doubts.Add(1) }

// Stats describes the real connections as sql.DB.Stats would.
func (p *Pool) Stats() sql.DBStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stats
	s.MaxOpenConnections = p.cfg.MaxOpen
	s.InUse, s.Idle = p.places, len(p.idle)
	if p.standby != nil {
		s.InUse, s.Idle = s.InUse-1, s.Idle+1
	}
	s.OpenConnections = s.InUse + s.Idle
	return s
}
