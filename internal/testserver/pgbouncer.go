package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const pgBouncerConfig = `[databases]
* = %s

[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
max_client_conn = 300
ignore_startup_parameters = extra_float_digits
%s
`

// PgBouncer puts PgBouncer, in transaction mode, in front of the server in a
// PostgreSQL URL until the test ends, and returns the URL that goes through it.
// Each setting is a line for its configuration file.
//
// Prepared statements do not outlast a transaction there, so append
// "&default_query_exec_mode=exec" for pgx or "&binary_parameters=yes" for lib/pq.
func PgBouncer(t TB, dsn string, settings ...string) string {
	t.Helper()
	pgbouncer := find(t, "pgbouncer", "PgBouncer not found: install the pgbouncer package")
	u := parsePostgresURL(t, dsn)
	target := fmt.Sprintf("host=%s port=%s user=%s", u.Hostname(), u.Port(), quote(u.User.Username()))
	if password, _ := u.User.Password(); password != "" {
		target += " password=" + quote(password)
	}
	const file = "pgbouncer.ini"
	d := launchFor(t, recipe{
		setup: func(dir, port string) error {
			config := fmt.Appendf(nil, pgBouncerConfig, target, loopback, port, strings.Join(settings, "\n"))
			path := filepath.Join(dir, file)
			if err := os.WriteFile(path, config, 0o600); err != nil {
				return err
			}
			return giveToServer(path)
		},
		command: func(string, string) []string { return []string{pgbouncer, file} },
		ready:   "process up",
		quit:    syscall.SIGKILL,
	})
	u.Host = d.addr()
	params := u.Query()
	params.Set("sslmode", "disable")
	u.RawQuery = params.Encode()
	return u.String()
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
