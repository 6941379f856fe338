package rediscollapse

import (
	"math/rand/v2"
	"testing"
	"time"
)

// The clock is stepped at most once between two replies, by anything from a microsecond to days.
func TestHistoryMakesNoStampYounger(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var h clockHistory
		var made []clockReading
		here, server := time.Now(), serverTime(1e15)
		pass := func(bits int) {
			micros := random.Int64N(1 << random.IntN(bits))
			here, server = here.Add(time.Duration(micros)*time.Microsecond), server+serverTime(micros)
			made = append(made, clockReading{here, server})
		}
		for i := range 300 {
			left := here
			pass(12)
			at := clockReading{left, server}
			pass(12)
			h.add(at, here)
			if i == 0 {
				made = nil
			}
			for range min(len(made), 20) {
				m := made[random.IntN(len(made))]
				if m.now > at.now {
					continue // the scripts drop what lies in the future
				}
				if got := h.noLaterThan(m.now, at.noLaterThan(m.now)); got.After(m.sentAt) {
					t.Fatalf("seed %d: a stamp seems %v younger than it is", seed, got.Sub(m.sentAt))
				}
				if got := h.highest(m.sentAt); got < m.now {
					t.Fatalf("seed %d: the clock had passed the highest stamp by %d µs", seed, m.now-got)
				}
			}
			pass(20)
			if step := serverTime(random.Int64N(1 << random.IntN(38))); seed%2 == 0 {
				server -= step >> 20 // steps that are all small and back fill the history
			} else if random.IntN(4) == 0 {
				server += step * serverTime(1-2*random.IntN(2))
			}
			pass(20)
		}
		if len(h.bounds) > maxClockBounds {
			t.Fatalf("%d spans", len(h.bounds))
		}
	}
}

func TestHistoryTrustsTheClockOnceItHasCaughtUp(t *testing.T) {
	var h clockHistory
	here, server := time.Now(), serverTime(1e15)
	for i := range 1000 {
		if here, server = here.Add(time.Second), server+1e6; i == 10 {
			server -= 60e6
		}
		h.add(clockReading{here, server}, here)
	}
	if doubt := here.Sub(h.noLaterThan(server, here)); doubt > 2*time.Millisecond || h.highest(here) > server+2000 {
		t.Errorf("a new stamp seems %v old, and the clock up to %d µs ahead", doubt, h.highest(here)-server)
	}
}
