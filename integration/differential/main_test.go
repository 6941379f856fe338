// Package differential plays random scripts on PostgreSQL, once through a bare pool and once through a wrapped one.
// Rows, errors and what was committed must agree, but for the differences in allowances_test.go.
//
//	go test ./integration/differential -seeds 500 -first 1000
//
// A script's steps run one after another, and none waits for a lock, so a seed always has the same outcome.
package differential

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/integration/internal/rig"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

var (
	seeds     = flag.Int("seeds", 0, "how many scripts to play on each route (default a few)")
	firstSeed = flag.Uint64("first", 0, "the first seed")
	failures  = flag.Int("failures", 1, "how many failing scripts to show for each route")
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestRandomScriptsAgreeWithTheBarePool(t *testing.T) {
	count := *seeds
	if count == 0 {
		count = rig.Heavy(5, 3)
	}
	for _, r := range routes {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, r)
			failed := 0
			for i := 0; i < count && failed < *failures; i++ {
				seed := *firstSeed + uint64(i)
				if d := s.compare(generate(r, seed)); d != nil {
					failed++
					t.Errorf("seed %d, shortened:\n%v", seed, s.shrink(d))
				}
			}
			if failed == 0 {
				s.checkCoverage()
			}
		})
	}
}

// A difference is a script, and its outcomes up to the first that differs.
type difference struct {
	script        script
	bare, wrapped []string
}

// compare returns nil if the two pools agree.
func (s *site) compare(sc script) *difference {
	bare := s.play(sc, false)
	wrapped := s.play(sc, true)
	for i := range bare {
		if bare[i] != wrapped[i] {
			sc.steps = sc.steps[:min(i+1, len(sc.steps))]
			return &difference{sc, bare[:i+1], wrapped[:i+1]}
		}
	}
	return nil
}

// shrink removes steps for as long as the pools still differ.
func (s *site) shrink(d *difference) *difference {
	// Most faults need only one transaction, and trying that first saves many plays.
	for name := range txName(maxTransactions + 1) {
		shorter := d.script
		shorter.steps = slices.DeleteFunc(slices.Clone(shorter.steps), func(s step) bool {
			return !strings.HasPrefix(s.String(), name.String())
		})
		if smaller := s.compare(shorter); smaller != nil {
			d = smaller
			break
		}
	}
	for size := (len(d.script.steps) + 1) / 2; size > 0; size /= 2 {
		for start := 0; start+size <= len(d.script.steps); {
			shorter := d.script
			shorter.steps = slices.Delete(slices.Clone(shorter.steps), start, start+size)
			if smaller := s.compare(shorter); smaller != nil {
				d = smaller
			} else {
				start += size
			}
		}
	}
	return d
}

func (d *difference) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%+v\n", d.script.settings)
	for i, bare := range d.bare {
		if i < len(d.script.steps) {
			fmt.Fprintln(&b, d.script.steps[i])
		} else {
			fmt.Fprintln(&b, "commit what is open, close the pool, and look at the tables")
		}
		if bare == d.wrapped[i] {
			fmt.Fprintf(&b, "     both: %s\n", bare)
		} else {
			fmt.Fprintf(&b, "     BARE: %s\n  WRAPPED: %s\n", bare, d.wrapped[i])
		}
	}
	return b.String()
}

// coverage counts what the wrapped pools did that the bare ones cannot.
type coverage struct {
	shared, cached int64
	heldBackReads  int64
	pipelined      int64 // only logged, since a busy machine can make every statement too slow for that
}

// checkCoverage fails a run that agreed only because every call ran alone.
func (s *site) checkCoverage() {
	c := s.coverage
	s.t.Logf("%+v", c)
	if *seeds != 0 && *seeds < 20 {
		return // someone is looking at one seed
	}
	if c.shared == 0 || c.cached == 0 || c.heldBackReads == 0 {
		s.t.Errorf("a path was never taken: %+v", c)
	}
}
