package driverutil

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"reflect"
	"runtime"
	"strings"
	"sync"
)

// This file finds out two things that database/sql does not tell a driver. Tests hold both on each version of Go.

// ConnectorOf returns the connector that db was opened with, or nil if it cannot be found. db.Driver is no
// substitute: a driver that adds hooks to another's connector may answer with the other driver.
func ConnectorOf(db *sql.DB) driver.Connector {
	v := reflect.ValueOf(db).Elem()
	for i := range v.NumField() {
		if f := v.Field(i); f.Type() == reflect.TypeFor[driver.Connector]() {
			return *(*driver.Connector)(f.Addr().UnsafePointer())
		}
	}
	return nil
}

// An Origin is the public method of database/sql that a driver's method is called for.
type Origin uint8

const (
	FromElsewhere Origin = iota // a method of a DB or a Stmt that is not listed here, or none
	FromPrepare                 // DB.PrepareContext
	FromConn                    // any method of a Conn
	FromTxPrepare               // Tx.PrepareContext
	FromOpener                  // none: database/sql's own goroutine, which dials for whichever caller is waiting
)

// A frame is what one return address says about the Origin.
type frame struct {
	inSQL  bool
	origin Origin
}

// frames maps a return address to its frame. The program's code bounds it.
var frames sync.Map

// CalledFrom looks up the stack for the Origin. The first query on a sql.Conn reaches a driver exactly as a pooled
// one does, and a new sql.Stmt exactly as an old one that meets another connection.
func CalledFrom() Origin {
	var stack [24]uintptr
	reachedSQL := false
	for _, pc := range stack[:runtime.Callers(3, stack[:])] {
		f := frameAt(pc)
		switch {
		case f.origin != FromElsewhere:
			return f.origin
		case f.inSQL:
			reachedSQL = true
		case reachedSQL:
			return FromElsewhere
		}
	}
	return FromElsewhere
}

var openerContext = func() reflect.Type {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return reflect.TypeOf(ctx)
}()

// ForNobody reports whether Connect was given ctx by database/sql's own goroutine, and not by a caller.
func ForNobody(ctx context.Context) bool {
	return reflect.TypeOf(ctx) == openerContext && CalledFrom() == FromOpener
}

func frameAt(pc uintptr) frame {
	if f, ok := frames.Load(pc); ok {
		return f.(frame)
	}
	info, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	var f frame
	name, inSQL := strings.CutPrefix(info.Function, "database/sql.")
	f.inSQL = inSQL
	switch {
	case !inSQL:
	case strings.HasPrefix(name, "(*Conn)."):
		f.origin = FromConn
	case name == "(*DB).PrepareContext":
		f.origin = FromPrepare
	case name == "(*Tx).PrepareContext":
		f.origin = FromTxPrepare
	case name == "(*DB).connectionOpener":
		f.origin = FromOpener
	}
	frames.Store(pc, f)
	return f
}
