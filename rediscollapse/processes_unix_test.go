//go:build unix

package rediscollapse

import (
	"syscall"
	"testing"
	"time"
)

func TestPausedOwnerChangesNothing(t *testing.T) {
	t.Parallel()
	const query = "/* sqlcollapse max-age=1h */ SELECT counted(0)"
	for _, when := range []string{"during the takeover", "after it"} {
		t.Run(when, func(t *testing.T) {
			s := newSite(t, 3, settings{Lease: 2 * time.Second})
			owner := s.workers[0].cmd.Process
			owning, waiting := s.gather(query)
			check(t, owner.Signal(syscall.SIGSTOP))
			_, err := syscall.Wait4(owner.Pid, nil, syscall.WUNTRACED, nil) // on a busy machine it runs on for a while
			check(t, err)
			if when == "after it" {
				s.open()
				wantAnswer(t, "2", waiting...)
				check(t, owner.Signal(syscall.SIGCONT))
				wantAnswer(t, "1", owning)
			} else {
				s.open()
				s.shut() // granted once the owner's execution has ended
				s.awaitExecutions(2)
				check(t, owner.Signal(syscall.SIGCONT))
				wantAnswer(t, "1", owning)
				s.open()
				wantAnswer(t, "2", waiting...)
			}
			wantAnswer(t, "2", startWorker(t, s.settings).ask(query))
			s.awaitLeases(0)
		})
	}
}
