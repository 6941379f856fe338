package walcollapse

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// reserve is how many slots, and how many senders, the stream leaves free. A base backup takes two senders.
const reserve = 2

// The codes of the server's errors.
const (
	protocolViolation     = "08P01" // which is also how PgBouncer refuses a setting
	invalidAuthorization  = "28000"
	invalidPassword       = "28P01"
	insufficientPrivilege = "42501"
)

func hasCode(err error, code string) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == code
}

// whyRefused explains an error in connecting. pgconn's lists each way that it has tried, such as with TLS and without,
// and of those only the server's own answer matters.
func whyRefused(err error, role string) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch refusal.Code {
	case protocolViolation:
		return errPooler
	case invalidAuthorization, invalidPassword:
		return noLogin(role, refusal.Message)
	}
	return refusal
}

// A version is PostgreSQL's, as in 15.6.
type version struct{ major, minor int }

func versionOf(c *conn) (v version) {
	_, _ = fmt.Sscanf(c.ParameterStatus("server_version"), "%d.%d", &v.major, &v.minor) // A beta has no minor.
	return v
}

// identify returns the answer to changes.ServerQuestion, if c is a session of its own on a server that is new enough.
func identify(ctx context.Context, c *conn) (string, error) {
	if versionOf(c).major < 15 {
		return "", tooOld(c.ParameterStatus("server_version"))
	}
	row, err := c.askOnce(ctx, changes.ServerQuestion+`, pg_catalog.current_setting('search_path')`)
	if err != nil {
		return "", err
	}
	if row[1] != "pg_catalog,pg_temp" {
		return "", errPooler // It has dropped the settings.
	}
	return row[0], nil
}

const fitnessQuestion = `SELECT /* walcollapse */ pg_is_in_recovery(), current_setting('wal_level'),
	current_setting('synchronous_standby_names'), quote_ident(session_user), ` + publicationState + `,
	(SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot FROM pg_publication WHERE pubname = $1)`

// An inspection is what the stream finds on a server before it takes a slot there.
type inspection struct {
	problems    []*problem
	role        string // the session's, as SQL names it
	publication string // its publicationState
}

func inspect(ctx context.Context, c *conn, publication string) (inspection, error) {
	row, err := c.askRow(ctx, fitnessQuestion, publication)
	if err != nil {
		return inspection{}, err
	}
	inRecovery, walLevel, standbyNames, publicationFits := row[0], row[1], row[2], row[5]
	if inRecovery == "t" {
		return inspection{}, errStandby
	}
	found := inspection{role: row[3], publication: row[4]}
	if walLevel != "logical" {
		found.problems = append(found.problems, errWALLevel)
	}
	if namesTheStream(standbyNames) {
		found.problems = append(found.problems, errSynchronous)
	}
	switch publicationFits {
	case "":
		found.problems = append(found.problems, noPublication(publication))
	case "f":
		found.problems = append(found.problems, unfitPublication(publication))
	}
	return found, nil
}

// namesTheStream reports whether a value of synchronous_standby_names could make the stream a standby.
func namesTheStream(standbyNames string) bool {
	return strings.Contains(standbyNames, "*") || strings.Contains(strings.ToLower(standbyNames), applicationName)
}

const roomQuestion = `SELECT /* walcollapse */ name, current_setting(name), current_setting(name)::int - taken >= $1
	FROM (VALUES ('max_replication_slots', (SELECT count(*) FROM pg_replication_slots)),
		('max_wal_senders', (SELECT count(*) FROM pg_stat_replication))) AS limits (name, taken)`

// lackOfRoom returns a problem for each of the server's limits that has fewer than free left.
func lackOfRoom(ctx context.Context, c *conn, free int) ([]*problem, error) {
	rows, err := c.ask(ctx, roomQuestion, strconv.Itoa(free))
	var problems []*problem
	for _, row := range rows {
		if setting, enough := row[0], row[2]; enough != "t" {
			limit, _ := strconv.Atoi(row[1]) // The server has cast it too.
			problems = append(problems, noRoom(setting, limit))
		}
	}
	return problems, err
}
