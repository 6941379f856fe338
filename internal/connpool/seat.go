package connpool

import "sync/atomic"

// A Seat is a virtual connection, as the pool sees it.
type Seat struct {
	checkouts atomic.Uint32 // how often database/sql has reused it
	turn      atomic.Uint32 // goes up when its caller leaves a flight, which voids the Tickets
	resting   bool          // it is counted in Pool.resting; database/sql makes one call at a time

	// Guarded by the pool's mutex, and used only without MaxOpen.
	idle   *Conn
	closed bool
}

// A Ticket is the right to use a Seat's connection, and to leave a new one there. The zero Ticket has no Seat.
type Ticket struct {
	seat *Seat
	turn uint32
}

// Ticket returns a Ticket that is good until Leave.
func (s *Seat) Ticket() Ticket { return Ticket{s, s.turn.Load()} }

// Leave says that the Seat's caller no longer waits for its flight. That may yet dial with another caller's context
// values, and such a connection must not become this Seat's.
func (s *Seat) Leave() { s.turn.Add(1) }

// OpenSeat counts a new virtual connection.
func (p *Pool) OpenSeat() {
	if !p.seated() {
		return
	}
	p.mu.Lock()
	p.seats++
	p.peakSeats = max(p.peakSeats, p.seats)
	p.grantLocked()
	p.mu.Unlock()
}

// RestSeat says that database/sql has taken the virtual connection back.
func (p *Pool) RestSeat(s *Seat) {
	if !s.resting && !p.seated() {
		s.resting = true
		p.resting.Add(1)
	}
}

func (p *Pool) endRest(s *Seat) {
	if s.resting {
		s.resting = false
		p.resting.Add(-1)
	}
}

// ReuseSeat says that database/sql has given the virtual connection to another caller.
func (p *Pool) ReuseSeat(s *Seat) {
	p.endRest(s)
	s.checkouts.Add(1)
	if !p.reused.Load() {
		p.reused.Store(true)
	}
}

// CloseSeat closes the Seat's idle connection, and returns the error of that.
//
// A shared in-memory database vanishes with its last connection, and the virtual connections that database/sql
// keeps may all be without a real one. So the last one stays open, unused, until another has been dialled.
func (p *Pool) CloseSeat(s *Seat) error {
	if !p.seated() {
		// With no idle connection left, database/sql may have been told to keep none from now on.
		if p.endRest(s); p.resting.Load() == 0 {
			p.reused.Store(false)
		}
		return nil
	}
	p.mu.Lock()
	p.seats--
	s.closed = true
	last := p.seats == 0
	var c *Conn
	if s.idle != nil {
		c = p.takeIdleLocked(s)
		p.places++
	}
	p.mu.Unlock()

	var err error
	if c != nil && !p.standBy(c) {
		err = p.destroy(c)
	}
	if last {
		_ = p.closeStandby() // the error of the Seat's own connection is the one that database/sql would see
	}
	return err
}

// standBy keeps c, which is not wanted any more, in its place if the database might vanish with it.
func (p *Pool) standBy(c *Conn) bool {
	if p.cfg.Remote || !p.seated() || !p.reused.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.seats == 0 || p.open > 1 || p.limitLocked() == 1 {
		c.closingLocked() // at once, or two that close together would each rely on the other
		return false
	}
	p.standby = c
	return true
}

func (p *Pool) closeStandby() error {
	p.mu.Lock()
	c := p.standby
	if c == nil {
		p.mu.Unlock()
		return nil
	}
	p.standby = nil
	c.closingLocked()
	p.mu.Unlock()
	return p.destroy(c)
}
