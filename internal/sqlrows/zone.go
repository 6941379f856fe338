package sqlrows

import (
	"errors"
	"math"
	"path"
	"reflect"
	"sync"
	"time"
)

// A zoneKind says how the receiver finds a time's location. The numbers are
// part of the encoded format.
type zoneKind uint8

const (
	utcZone   zoneKind = iota
	fixedZone          // time.FixedZone
	namedZone          // time.LoadLocation, if the receiver's database agrees

	// The driver turned an instant into time.Local, whatever that is.
	anyLocal

	// The driver may have read a wall clock in time.Local (mysql's loc=Local), or
	// chosen time.Local because the offsets matched (time.Parse, in SQLite). So
	// the receiver's time.Local has to agree.
	sameLocal

	// A fixed zone that the sender's time.Local does not match. If the receiver's
	// does, time.Parse would have chosen that, and other code would not.
	fixedNotLocal

	zoneKinds
)

const (
	maxNamedZones = 32  // in one result; each can cost the receiver a file read
	zoneSize      = 320 // about the heap of a fixed zone and its table entry
)

var errZone = errors.New("a time in the result would have another zone in this process")

// A zone is a location and what it says about one instant.
type zone struct {
	kind                   zoneKind
	location, abbreviation string
	offset                 int
}

// describes reports whether t's location says what z does.
func (z zone) describes(t time.Time) bool {
	abbreviation, offset := t.Zone()
	return offset == z.offset && abbreviation == z.abbreviation
}

// parsesAsLocal reports whether time.Parse would put t in time.Local.
func (z zone) parsesAsLocal(t time.Time) bool {
	abbreviation, offset := t.Local().Zone()
	return offset == z.offset && (z.abbreviation == "" || abbreviation == z.abbreviation)
}

func (e *encoder) time(t time.Time, c *column) bool {
	z, ok := e.zoneOf(t, c)
	if !ok || t != t.Round(0) { // a monotonic reading means nothing elsewhere
		return false
	}
	index, known := e.zones[z]
	if !known {
		if e.zones == nil {
			e.zones = map[zone]int{}
		}
		index = len(e.zones)
		e.zones[z] = index
	}
	e.int(t.Unix())
	e.uint(uint64(t.Nanosecond()))
	e.uint(uint64(index))
	if known {
		return true
	}
	e.uint(uint64(z.kind))
	e.text(z.location)
	e.text(z.abbreviation)
	e.int(int64(z.offset))
	if z.kind == namedZone {
		e.named++
	}
	return e.named <= maxNamedZones && z.offset == int(int32(z.offset))
}

func (e *encoder) zoneOf(t time.Time, c *column) (z zone, ok bool) {
	loc := t.Location()
	if loc == time.Local && e.res.fromPgx && c.typeName == "TIMESTAMPTZ" {
		return zone{kind: anyLocal}, true
	}
	if loc == time.UTC {
		return zone{kind: utcZone}, true
	}
	z.abbreviation, z.offset = t.Zone()
	if loc == time.Local {
		z.kind = sameLocal
		return z, true
	}
	if loc != e.lastFixed && !reflect.DeepEqual(loc, time.FixedZone(z.abbreviation, z.offset)) {
		z.kind = namedZone
		z.location = loc.String()
		named := loadLocation(z.location)
		return z, named != nil && z.describes(t.In(named))
	}
	e.lastFixed = loc
	z.kind = fixedZone
	if !e.res.fromPgx && !z.parsesAsLocal(t) {
		z.kind = fixedNotLocal
	}
	return z, true
}

// A foundZone is a zone with its location in this process.
type foundZone struct {
	zone
	loc *time.Location
}

func (d *decoder) time() time.Time {
	seconds := d.int(math.MinInt64, math.MaxInt64)
	t := time.Unix(seconds, int64(d.uint(999_999_999)))
	index := int(d.uint(uint64(len(d.zones))))
	if index == len(d.zones) {
		d.zones = append(d.zones, d.zone())
	}
	if d.err != nil {
		return t
	}
	z := &d.zones[index]
	t = t.In(z.loc)
	if (z.kind == namedZone || z.kind == sameLocal) && !z.describes(t) || z.kind == fixedNotLocal && z.parsesAsLocal(t) {
		d.fail(errZone)
	}
	return t
}

func (d *decoder) zone() (z foundZone) {
	z.kind = zoneKind(d.uint(uint64(zoneKinds - 1)))
	z.location = d.text()
	z.abbreviation = d.text()
	z.offset = int(d.int(math.MinInt32, math.MaxInt32))
	d.heap += zoneSize + int64(len(z.location)+len(z.abbreviation))
	if !d.reserve(0) {
		return z
	}
	switch z.kind {
	case utcZone:
		z.loc = time.UTC
	case anyLocal, sameLocal:
		z.loc = time.Local
	case fixedZone, fixedNotLocal:
		z.loc = time.FixedZone(z.abbreviation, z.offset)
	default:
		d.named++
		if d.named > maxNamedZones {
			d.fail(errMalformed)
			return z
		}
		z.loc = loadLocation(z.location)
		if z.loc == nil {
			d.fail(errZone)
		}
	}
	return z
}

// locations maps a name to its *time.Location, because time.LoadLocation reads a
// file on each call. The zone database bounds its size.
var locations sync.Map

// loadLocation returns the zone database's location of that name, or nil.
func loadLocation(name string) *time.Location {
	if loc, ok := locations.Load(name); ok {
		return loc.(*time.Location)
	}
	if name == "UTC" || name == "Local" || name != path.Clean(name) {
		return nil // LoadLocation accepts these, but they do not name a zone file
	}
	loc, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	locations.Store(name, loc)
	return loc
}
