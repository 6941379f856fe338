// Package leakcheck finds goroutines left behind by tests and examples that do not run in a synctest bubble.
package leakcheck

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Main runs the tests and exits. It fails if a goroutine of the library outlives them.
func Main(m *testing.M) {
	code := m.Run()
	for deadline := time.Now().Add(10 * time.Second); code == 0; time.Sleep(10 * time.Millisecond) {
		left := strayGoroutines()
		if len(left) == 0 {
			break
		}
		if time.Now().After(deadline) {
			fmt.Fprintf(os.Stderr, "goroutines outlived the tests:\n\n%s\n", strings.Join(left, "\n\n"))
			code = 1
		}
	}
	os.Exit(code)
}

func strayGoroutines() (stacks []string) {
	buf := make([]byte, 1<<20)
	others := strings.Split(string(buf[:runtime.Stack(buf, true)]), "\n\n")[1:]
	for _, stack := range others {
		if strings.Contains(stack, "/sqlcollapse") || strings.Contains(stack, "/otter") || strings.Contains(stack, "database/sql") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}
