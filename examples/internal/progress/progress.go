// Package progress shows how far an example has come: in place on a terminal, and elsewhere as a line now and then.
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
)

// A Display is where progress is shown.
type Display struct {
	W        io.Writer
	Terminal bool
}

// On returns a Display that writes to f.
func On(f *os.File) *Display {
	info, err := f.Stat()
	return &Display{f, err == nil && info.Mode()&os.ModeCharDevice != 0}
}

// Watch shows what status returns until stop is called. Without a terminal it does so once in each period.
func (d *Display) Watch(period time.Duration, status func() string) (stop func()) {
	format := "%s\n"
	if d.Terminal {
		period, format = 100*time.Millisecond, "\r%s"
	}
	var line string
	var shower sync.WaitGroup
	stopped := make(chan struct{})
	shower.Go(func() {
		for tick := time.Tick(period); ; {
			select {
			case <-tick:
				line = status()
				fmt.Fprintf(d.W, format, line)
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		shower.Wait()
		if d.Terminal {
			fmt.Fprintf(d.W, "\r%s\r", strings.Repeat(" ", len(line)))
		}
	}
}
