package debugpage

import (
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse"
)

// maxMissedSteps is how many reads with missed evictions get a step. The JSON has them all.
const maxMissedSteps = 3

// fixes returns a step for each thing that is wrong now. They come before any saving.
func (r *report) fixes() []step {
	steps := []step{} // never nil, so that JSON has a list
	if s, ok := r.divergedStep(); ok {
		steps = append(steps, s)
	}
	for _, missed := range r.MissedEvictions[:min(len(r.MissedEvictions), maxMissedSteps)] {
		steps = append(steps, missedStep(missed))
	}
	if stream := r.Stats.Stream; stream.Enabled && !stream.Following && stream.Problem != "" {
		steps = append(steps, streamProblemStep(stream))
	}
	return steps
}

func (r *report) divergedStep() (_ step, ok bool) {
	s := step{
		Kind:  stepFix,
		Title: "Do not share these reads: their rows seem to depend on who asks",
		Notes: []string{
			"Calls with the same SQL, arguments and scope keep getting different rows. Shared, one caller could get another's rows.",
			"The scope may lack a tenant, user or role. A LIMIT without ORDER BY can look the same. Until you know, turn sharing off for them.",
		},
		Manual: "tenancy.md",
	}
	for _, read := range r.Statements {
		if read.Diverged > 0 {
			s.Pastes = append(s.Pastes, pasteInto(read.identity, "/* sqlcollapse off */"))
		}
	}
	return s, len(s.Pastes) > 0
}

func missedStep(missed sqlcollapse.MissedEviction) step {
	s := step{
		Kind:   stepFix,
		Title:  "Callers may have got old rows from " + labelOf(missed.Read),
		Gain:   "Its rows changed " + counted(missed.Count, "time") + " though nothing evicted them." + tagsOf(missed.Read),
		Notes:  []string{sentence(missed.Cause)},
		Manual: "tags.md#finding-a-missing-tag",
	}
	for _, suspect := range missed.Writes {
		s.Notes = append(s.Notes, "The write "+labelOf(suspect.Write)+" may be why: "+string(suspect.Why)+"."+tagsOf(suspect.Write))
	}
	s.Notes = append(s.Notes, sentence(missed.Fix))
	return s
}

func labelOf(s sqlcollapse.Statement) string {
	return identity{Name: s.Name, Statement: s.Statement}.Label()
}

// tagsOf returns a sentence to append, if s has tags.
func tagsOf(s sqlcollapse.Statement) string {
	tags := strings.Fields(s.Tags)
	if s.ContextTags > 0 {
		tags = append(tags, count(s.ContextTags)+" from WithTags")
	}
	if len(tags) == 0 {
		return ""
	}
	return " Its tags: " + strings.Join(tags, ", ") + "."
}

func streamProblemStep(stream sqlcollapse.StreamStats) step {
	s := step{
		Kind:   stepFix,
		Title:  "Get the change stream running",
		Gain:   "Until it runs, it caches nothing. Every read still works.",
		Notes:  []string{sentence(stream.Problem)},
		Manual: "changes.md",
	}
	if stream.Remedy != "" {
		s.Pastes = []paste{{Where: "This cures it:", Text: stream.Remedy}}
	}
	return s
}

// remedySteps returns what would let the change stream cache more. One remedy can help several statements.
func (r *report) remedySteps() []step {
	var steps []step
	for _, read := range r.Statements {
		stream := read.Stream
		if stream.Remedy == "" {
			continue
		}
		i := slices.IndexFunc(steps, func(s step) bool { return s.Pastes[0].Text == stream.Remedy })
		if i < 0 {
			i = len(steps)
			steps = append(steps, remedyStep(&read))
		}
		steps[i].saves = steps[i].saves.plus(read.Executed)
		steps[i].Gain = "Saves at most " + r.Share(steps[i].saves) + "."
	}
	return steps
}

func remedyStep(read *statement) step {
	s := step{Kind: stepObstacle, Pastes: []paste{{Where: "This would help:", Text: read.Stream.Remedy}}, Manual: "changes.md"}
	if table := read.Stream.EvictedBy; table != "" {
		s.Manual = "changes.md#evicting-less"
		s.Title = "Let writes to " + table + " evict less"
		s.Notes = []string{"They keep evicting the results of " + read.Label() + " before those are used again."}
	} else {
		s.Title = "Let the change stream cache " + read.Label()
		s.Notes = []string{sentence(read.Stream.NotCached)}
	}
	return s
}
