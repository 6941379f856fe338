package outage

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// MayYetCommit reports whether the error of a write or a commit leaves open what the server will do. The server's own
// refusal settles it, but a proxy reports a lost connection with a code too.
func MayYetCommit(err error) bool {
	if err == nil {
		return false
	}
	if number, ok := find(err, mysqlNumber); ok {
		fromProxy := 2000 <= number && number < 3000 || number >= 9000 // servers leave these numbers to clients and proxies
		return fromProxy || slices.Contains(mysqlDisconnects, number) || slices.Contains(mysqlUnknownOutcomes, number)
	}
	if state := SQLState(err); state != "" {
		return stateLeavesOpen(state, err)
	}
	if has(err, isSQLiteError) {
		return false // SQLite runs in this process, and has finished
	}
	return Is(err) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		containsAny(err.Error(), garbledTexts)
}

func stateLeavesOpen(state string, err error) bool {
	switch {
	case state == "08P01", strings.HasPrefix(state, "58"), strings.HasPrefix(state, "XX"):
		return routine(err) == "" // poolers use these codes, and PostgreSQL always names its routine
	case state == "40003": // statement_completion_unknown
		return true
	}
	return strings.HasPrefix(state, "08") || strings.HasPrefix(state, "57P")
}

var mysqlUnknownOutcomes = []int64{
	1105, // an unknown error, which is how Vitess reports most of its own
	1180, // an error during the commit
}

// garbledTexts are from go-sql-driver/mysql, when it cannot read the server's answer.
var garbledTexts = []string{"malformed packet", "commands out of sync"}
