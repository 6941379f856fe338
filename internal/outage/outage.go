// Package outage tells the errors of a database that is unavailable from those of a query that it refused. It
// imports no driver, and knows their errors by their methods, fields and texts.
package outage

import (
	"database/sql/driver"
	"errors"
	"io"
	"io/fs"
	"net"
	"slices"
	"strings"
	"syscall"
)

// Is reports whether a driver's error says that the database is out of reach, shutting down, out of resources
// or timed out. If the database gave a code, that alone decides.
func Is(err error) bool {
	if number, ok := find(err, mysqlNumber); ok {
		return slices.Contains(mysqlOutages, number) || slices.Contains(mysqlDisconnects, number)
	}
	if state := SQLState(err); state != "" {
		return isOutageState(state, err)
	}
	if code, ok := find(err, sqliteCode); ok {
		return slices.Contains(sqliteOutages, code&0xff) // the high bits only give detail
	}
	return has(err, isBrokenLink) || errors.Is(err, driver.ErrBadConn)
}

// WhileConnecting is Is for the error of a call that got no connection. A wrong password, a revoked right and the
// error of an application's own hook are refusals, and no outage.
func WhileConnecting(err error) bool {
	if Is(err) {
		return true
	}
	if state := SQLState(err); state != "" {
		return state == "55000" // the database accepts no connections for now
	}
	return containsAny(err.Error(), connectTexts)
}

var connectTexts = []string{
	// Go's own errors, which some drivers quote and do not wrap.
	"dial tcp", "dial unix", "connection refused", "connection reset", "i/o timeout", "bad connection",

	// pgx's, when no server answers or none will do, as when all are read-only during a failover.
	"dial error", "hostname resolving error", "ValidateConnect failed",
}

// isBrokenLink looks at err alone, and not at what it wraps.
func isBrokenLink(err error) bool {
	switch err := err.(type) {
	case *net.OpError:
		return err.Op != tlsAlert || !containsAny(err.Error(), tlsRefusals)
	case *net.DNSError:
		return true
	case syscall.Errno: // it may also come from reading a certificate or a password
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)
	case net.Error: // other errors have its methods too
		if err.Timeout() {
			return true
		}
	}
	if errors.Unwrap(err) != nil {
		return false
	}
	return slices.Contains(closedTexts, err.Error()) ||
		slices.ContainsFunc(closedErrors, func(closed error) bool { return errors.Is(err, closed) })
}

// tlsAlert is the Op under which crypto/tls reports the server's alerts. They have no exported type.
const tlsAlert = "remote error"

var tlsRefusals = []string{"certificate", "handshake failure", "access denied", "protocol version", "insufficient security"}

var closedErrors = []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, net.ErrClosed}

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
		text := err.Error()
		return routine(err) == "" && containsAny(text, pgBouncerOutages) && !containsAny(text, pgBouncerRefusals)
	case "55P03", // lock_timeout
		"25P03", "25P04", // idle_in_transaction_session_timeout, transaction_timeout
		"58000", "58030": // a failed system call or disk
		return true
	case "40001", "40P01":
		return isRecoveryConflict(err)
	}
	// Connection exception, insufficient resources, operator intervention.
	return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "53") || strings.HasPrefix(state, "57")
}

// isRecoveryConflict reports whether a standby has cancelled the query in order to replay its log. That has the code of
// a serialization failure or a deadlock, and the message may be in any language, so it goes by who raised the error.
func isRecoveryConflict(err error) bool {
	name := strings.ToLower(strings.ReplaceAll(routine(err), "_", ""))
	if name == "" {
		return strings.Contains(err.Error(), "conflict with recovery")
	}
	return name == "processinterrupts" || strings.Contains(name, "recoveryconflict")
}

// PgBouncer's own messages are never translated.
var (
	pgBouncerOutages = []string{
		"_timeout", " timeout",
		"no more connections allowed", "connections exceeded", "too many servers", "out of memory", "no memory",
		"server conn crashed", "server connection closed", "server login has been failing", "DNS lookup failed",
		"cannot connect", "connect failed", "query failed",
		"shutting down", "is disabled", "does not allow connections", "database removed", "connect string changed",
	}

	// It may quote one of these as the reason why its logins have been failing.
	pgBouncerRefusals = []string{"authentication failed", "permission denied", "does not exist", "not permitted to log in"}
)

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// These are MySQL's and MariaDB's numbers. Their states say too little: HY000 and class 08 have refusals too.
var (
	mysqlOutages = []int64{
		1021, 1114, // the disk or a temporary table is full
		1037, 1038, 1041, 1135, // out of memory or threads
		1040, 1203, 1226, 1461, // too many connections, queries or prepared statements
		1129,                   // the host is blocked after too many broken connections
		1047,                   // a Galera node is not ready
		1205,                   // lock wait timeout
		1317, 1969, 3024, 3032, // the query was killed or timed out, or the server is offline
		9001, 9002, // ProxySQL found no server in time
	}

	mysqlDisconnects = []int64{
		1053,                         // shutting down
		1152, 1184, 1927, 4031, 3169, // the connection was aborted or killed
		1154, 1155, 1156, 1157, 1158, 1159, 1160, 1161, // the network failed
		2002, 2003, 2006, 2013, 2055, // a proxy could not reach the server, or lost it
	}
)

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
