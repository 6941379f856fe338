package debugpage

import (
	"cmp"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
)

// A step is one thing to do. Its field names are those of the JSON.
type step struct {
	Kind   stepKind
	Title  string
	Gain   string   // what it saves if no other step is taken, or which reads it is about
	Notes  []string `json:",omitempty"`
	Pastes []paste  `json:",omitempty"`

	// Caution says how old rows can be after the step. MayBeOld is the longest age that it names.
	Caution  string
	MayBeOld time.Duration

	SavesCalls int64
	Manual     string // the page of the manual that says more

	saves saving
}

// A paste is text to copy. Name and Statement are set if it goes into a statement.
type paste struct {
	Where string
	Text  string
	identity
}

type stepKind string

const (
	stepFix      stepKind = "fix" // something is wrong now
	stepStream   stepKind = "stream"
	stepMode     stepKind = "mode"
	stepAge      stepKind = "age"
	stepTags     stepKind = "tags"
	stepObstacle stepKind = "obstacle"
	stepLook     stepKind = "look" // the page has to see more
)

// The list has at most so many steps of each kind. The table has the rest.
const maxMarkSteps, maxObstacleSteps = 3, 2

// nextSteps returns what is wrong, and then what would save the most.
func (r *report) nextSteps() []step {
	steps := r.fixes()
	if look, ok := r.lookFurther(); ok {
		return append(steps, look)
	}
	gains := largest(maxObstacleSteps, append(r.remedySteps(), r.obstacleSteps()...))
	if r.observing() {
		gains = append(gains, r.observedGains()...)
	}
	steps = append(steps, largest(len(gains), gains)...)
	leave := slices.IndexFunc(steps, func(s step) bool { return s.Kind == stepStream || s.Kind == stepMode })
	for i, s := range steps {
		if s.Kind == stepAge || s.Kind == stepTags {
			steps[i].Notes = append([]string{"It takes effect with step " + count(leave+1) + "."}, s.Notes...)
		}
	}
	return steps
}

func (r *report) observing() bool { return r.Mode == sqlcollapse.ModeObserve.String() }

// lookFurther returns the only step there is while the page has not seen what it needs.
func (r *report) lookFurther() (_ step, ok bool) {
	s := step{Kind: stepLook, Manual: "observing.md"}
	switch {
	case r.Mode == sqlcollapse.ModeOff.String():
		s.Title = "Leave ModeOff"
		s.Notes = []string{"Every read goes to the database. ModeObserve shares nothing either, but shows what would be saved."}
	case r.Total.Reads == 0 && r.Mode == sqlcollapse.ModeMarked.String():
		s.Title = "Set ModeObserve, to see which reads are worth a mark"
		s.Notes = []string{"No marked read has run yet. In ModeObserve every read is listed here, and still goes to the database."}
		s.Pastes = []paste{{Where: inConfig, Text: "cfg.Mode = sqlcollapse.ModeObserve"}}
	case r.Total.Reads == 0:
		s.Title = "Let the service run for a few busy minutes"
		s.Notes = []string{"No read has run yet. Load this page again when some have."}
	case r.Total.Observed > 0 && !r.observing():
		s.Title = "Press Reset"
		s.Notes = []string{"The counts still include the time in ModeObserve."}
	default:
		return step{}, false
	}
	return s, true
}

// observedGains returns the step that leaves ModeObserve, and the marks that would save clearly more than that.
func (r *report) observedGains() []step {
	var marks []step
	for i := range r.Statements {
		s := &r.Statements[i]
		offer, ok := bestOffer(s)
		more := offer.saves.beyond(r.savedByLeaving(s))
		if !ok || !r.matters(more) {
			continue
		}
		if r.UsesStream {
			// Old rows are a high price where the stream does most of the work without them.
			if 3*more.Calls < offer.saves.Calls {
				continue
			}
			offer.Notes = []string{"Without this step its rows stay fresh, and the stream saves up to " + s.Saves(s.ByStream) + "."}
		}
		offer.Gain = "Saves " + r.Share(offer.saves) + "."
		marks = append(marks, offer)
	}
	return append(largest(maxMarkSteps, marks), r.leaveStep())
}

// bestOffer prefers tags, which show the service's own writes, unless they save less than half as much as an age.
func bestOffer(s *statement) (_ step, ok bool) {
	if len(s.Offers) == 0 {
		return step{}, false
	}
	first, last := s.Offers[0], s.Offers[len(s.Offers)-1]
	if 2*first.saves.Calls >= last.saves.Calls {
		return first, true
	}
	return last, true
}

// matters reports whether s is a worthwhile part of all reads, or of their time.
func (r *report) matters(s saving) bool {
	return s.Calls > 0 && (s.Calls*worthwhile >= r.Total.Reads || s.Time.Guess > r.Total.Time/worthwhile)
}

// largest returns the n steps that save the most, in that order.
func largest(n int, steps []step) []step {
	slices.SortStableFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(b.saves.Time.Guess, a.saves.Time.Guess), cmp.Compare(b.saves.Calls, a.saves.Calls))
	})
	return steps[:min(n, len(steps))]
}

// Share completes the sentence "It saves …". It gives no time that is not known.
func (r *report) Share(s saving) string {
	reads := percent(s.Calls, r.Total.Reads) + " of all reads"
	switch all := r.Total.Executed.Time; {
	case s.Calls == 0 || !s.Time.Known():
		return reads
	case !all.Known():
		return "about " + duration(s.Time.Guess) + " of database time, and " + reads
	default:
		return percent(s.Time.Guess, all.Guess) + " of the database time, and " + reads
	}
}
