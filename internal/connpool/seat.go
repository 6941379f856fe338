package connpool

import "sync/atomic"

// A Seat is a virtual connection, as the pool sees it.
type Seat struct {
	checkouts atomic.Uint32 // after the first
	turn      atomic.Uint32 // ends when a caller leaves a flight that it started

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

// ReuseSeat says that database/sql has given the virtual connection to another caller.
func (p *Pool) ReuseSeat(s *Seat) {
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
		return false
	}
	p.standby = c
	return true
}

func (p *Pool) closeStandby() error {
	p.mu.Lock()
	c := p.standby
	p.standby = nil
	p.mu.Unlock()
	if c == nil {
		return nil
	}
	return p.destroy(c)
}
