package connpool

import "sync/atomic"

// A Virtual is what the pool knows of a virtual connection. Each waiting caller has one, so it is kept small.
type Virtual struct {
	reuses     atomic.Uint32 // how often database/sql has given it to another caller
	generation atomic.Uint32 // goes up when its caller leaves a flight

	// For the dedicated pool, whose mutex guards them.
	idle   *Conn // its own real connection, while no lease has that
	own    *Conn // the last that was idle, wherever it is now
	closed bool

	// For the bounded pool. It needs no lock, since database/sql makes one call at a time on a connection.
	returned bool // database/sql has taken it back, and has not reused it yet
}

func (v *Virtual) ownIsLeased() bool { return v.idle == nil && v.own != nil }

// A Caller says on whose behalf a lease is made. The zero Caller has no virtual connection.
type Caller struct {
	virtual    *Virtual
	generation uint32
	anyone     bool
}

// Anyone returns a Caller that takes another's idle connection, and leaves it to that one again. It is for our own
// statements, where all connections are known to be alike.
func Anyone() Caller { return Caller{anyone: true} }

// Caller returns the caller that is using v now.
func (v *Virtual) Caller() Caller { return Caller{virtual: v, generation: v.generation.Load()} }

// CallerLeft says that v's caller no longer waits for the flight that it started. That flight may yet dial with
// another caller's context values, and such a connection must not become v's.
func (v *Virtual) CallerLeft() { v.generation.Add(1) }

func (c Caller) hasLeft() bool { return c.generation != c.virtual.generation.Load() }
