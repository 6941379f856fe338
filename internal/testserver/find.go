package testserver

import (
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
