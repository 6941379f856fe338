package outage

import (
	"errors"
	"net"
	"slices"
	"strings"
)

// LostConn reports whether a driver's error says that its connection has ended under it, so that the same statement
// may well work on another.
func LostConn(err error) bool {
	if !Is(err) {
		return false
	}
	if number, ok := find(err, mysqlNumber); ok {
		return slices.Contains([]int64{1053, 1152, 1184, 1927, 2006, 2013, 3169, 4031}, number)
	}
	if state := SQLState(err); state != "" {
		return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "57P") || state == "25P03"
	}
	if _, ok := find(err, sqliteCode); ok {
		return false
	}
	var network net.Error
	return !errors.As(err, &network) || !network.Timeout()
}

// MayBeOldStatement reports whether PostgreSQL's error may come from how one connection had prepared the statement
// before a migration. The same statement may then work on another connection, or at the next try.
func MayBeOldStatement(err error) bool {
	return slices.Contains(oldStatementStates, SQLState(err)) && routine(err) != ""
}

var oldStatementStates = []string{
	"0A000", "08P01", // its columns have changed
	"42883", "42804", // its parameters have the wrong types now
	"26000", "42P05", // the driver and the server disagree on whether it exists
}
