package main

import (
	"io"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/internal/progress"
)

// The load is too short for a result to expire, so every hit is checked.
func testRightTagsRaiseNoAlarm(t *testing.T, s *servers) {
	o := options{rate: 100, length: 2 * time.Second, seed: 1, checkHits: 1}
	m, err := measure(t.Context(), s, o, &progress.Display{W: io.Discard}, wrapped)
	if err != nil {
		t.Fatal(err)
	}
	for _, missed := range m[0].missed {
		t.Error(missed)
	}
}
