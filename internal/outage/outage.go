// Package outage tells the errors of a database that is unavailable from those of a query that it refused. It
// imports no driver, and knows their errors by their methods, fields and texts.
package outage

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
)

// Is reports whether a driver's error says that the database is out of reach, shutting down, out of resources
// or timed out. If the database gave a code, that alone decides.
func Is(err error) bool {
	if number, ok := find(err, mysqlNumber); ok {
		return slices.Contains(mysqlOutages, number)
	}
	if state := SQLState(err); state != "" {
		return isOutageState(state, err)
	}
	if code, ok := find(err, sqliteCode); ok {
		return slices.Contains(sqliteOutages, code&0xff) // the high bits only give detail
	}
	_, closed := find(err, func(err error) (_ struct{}, ok bool) {
		return struct{}{}, errors.Unwrap(err) == nil && slices.Contains(closedTexts, err.Error())
	})
	return closed || errors.Is(err, driver.ErrBadConn) || errors.As(err, new(net.Error)) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe)
}

// closedTexts are the whole texts of errors that have no type of their own.
var closedTexts = []string{
	"invalid connection", // go-sql-driver/mysql
	"bad connection",     // the same, if nothing was sent
	"conn closed",        // pgx
}

func isOutageState(state string, err error) bool {
	switch state {
	case "08P01":
		// PgBouncer gives this code to all its errors. To PostgreSQL it means a bad message, such as one with too
		// few arguments.
		return slices.ContainsFunc(pgBouncerOutages, func(text string) bool { return strings.Contains(err.Error(), text) })
	case "55P03", // lock_timeout
		"25P03", "25P04", // idle_in_transaction_session_timeout, transaction_timeout
		"58000", "58030": // a failed system call or disk
		return true
	case "40001":
		// A standby has cancelled the query in order to replay its log.
		return strings.Contains(err.Error(), "conflict with recovery")
	}
	// Connection exception, insufficient resources, operator intervention.
	return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "53") || strings.HasPrefix(state, "57")
}

var pgBouncerOutages = []string{
	"_timeout", " timeout", "no more connections allowed", "server conn crashed", "server login has been failing",
	"cannot connect", "connect failed", "shutting down", "is disabled",
}

// mysqlOutages has MySQL's and MariaDB's numbers. The states say too little: HY000 and class 08 have refusals too.
var mysqlOutages = []int64{
	1021, 1114, // the disk or a temporary table is full
	1037, 1038, 1041, 1135, // out of memory or threads
	1040, 1203, 1226, 1461, // too many connections, queries or prepared statements
	1047,                         // a Galera node is not ready
	1053,                         // shutting down
	1152, 1184, 1927, 4031, 3169, // the connection was aborted or killed
	1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, // the network failed
	1205,                   // lock wait timeout
	1317, 1969, 3024, 3032, // the query was killed or timed out, or the server is offline
	2002, 2003, 2006, 2013, // a proxy could not reach the server, or lost it
	9001, 9002, // ProxySQL found no server in time
}

var sqliteOutages = []int64{
	5,  // SQLITE_BUSY
	6,  // SQLITE_LOCKED
	7,  // SQLITE_NOMEM
	9,  // SQLITE_INTERRUPT
	10, // SQLITE_IOERR
	13, // SQLITE_FULL
	14, // SQLITE_CANTOPEN
	15, // SQLITE_PROTOCOL
}
