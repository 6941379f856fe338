package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// searchDirs lists where Debian keeps servers off an ordinary user's PATH,
// the newest PostgreSQL first.
var searchDirs = func() []string {
	dirs, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // The pattern is valid.
	slices.Sort(dirs)
	slices.Reverse(dirs)
	return append(dirs, "/usr/sbin")
}()

// Installed reports whether this package can find a server's program, such as
// "pgbouncer".
func Installed(program string) bool { return lookUp(program) != "" }

// find returns the path of a program. If there is none it ends the test with
// the reason, which says how to get the program.
func find(t TB, program, reason string) string {
	t.Helper()
	path := lookUp(program)
	if path == "" {
		skip(t, reason)
	}
	return path
}

// findPostgres is find for one of PostgreSQL's programs. If SQLCOLLAPSE_POSTGRES_BIN names a directory, the program
// must be there, or the tests would pass on another version than the one that was asked for.
func findPostgres(t TB, program, reason string) string {
	t.Helper()
	dir := os.Getenv("SQLCOLLAPSE_POSTGRES_BIN")
	if dir == "" {
		return find(t, program, reason)
	}
	if !filepath.IsAbs(dir) {
		t.Fatalf("testserver: SQLCOLLAPSE_POSTGRES_BIN must be an absolute path, not %q", dir)
	}
	path, err := exec.LookPath(filepath.Join(dir, program))
	if err != nil {
		t.Fatalf("testserver: SQLCOLLAPSE_POSTGRES_BIN: %v", err)
	}
	return path
}

func lookUp(program string) string {
	for _, dir := range append([]string{""}, searchDirs...) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return ""
}

// ChromeDriver returns the path of that program, or ends the test as a missing server does.
func ChromeDriver(t TB) string {
	t.Helper()
	return find(t, "chromedriver", "needs Chromium and its driver: apt install chromium-driver")
}
