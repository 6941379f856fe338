package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// A progress shows how far the load is: in place on a terminal, and elsewhere as a line now and then.
type progress struct {
	w        io.Writer
	terminal bool
}

func newProgress(f *os.File) *progress {
	info, err := f.Stat()
	return &progress{f, err == nil && info.Mode()&os.ModeCharDevice != 0}
}

// watch shows done out of total until stop is called.
func (p *progress) watch(done *atomic.Int64, total int) (stop func()) {
	every, before, after := 15*time.Second, "", "\n"
	if p.terminal {
		every, before, after = 200*time.Millisecond, "\r", ""
	}
	var shower sync.WaitGroup
	stopped := make(chan struct{})
	shower.Go(func() {
		for tick := time.Tick(every); ; {
			select {
			case <-tick:
				fmt.Fprintf(p.w, "%s   %d of %d requests answered%s", before, done.Load(), total, after)
			case <-stopped:
				return
			}
		}
	})
	return func() {
		close(stopped)
		if shower.Wait(); p.terminal {
			fmt.Fprintf(p.w, "\r%50s\r", "")
		}
	}
}
