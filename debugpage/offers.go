package debugpage

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// This file offers ways to cache one read without the change stream. Each is complete as it stands, has the saving of just
// what is pasted, and says how old the rows can be.

const (
	plainMark = "/* sqlcollapse */"

	// A saving is worth a mention if it is one part in so many.
	worthwhile = 20

	// maxTaggedWrites is how many writes an offer of tags may ask to change.
	maxTaggedWrites = 12

	notForDecisions = " Do not use it for a read that grants access, or whose rows are written back."
)

// advise sets the mark and the offers of s.
func (r *report) advise(s *statement) {
	s.Offers = []step{} // never nil, so that JSON has a list
	if s.Observed == 0 || s.Diverged > 0 || s.MaxAge > 0 {
		return
	}
	if tags, ok := r.offerTags(s); ok {
		s.Offers = append(s.Offers, tags)
	}
	saves := s.BySharing
	if age, ok := offerAge(s); ok {
		s.Offers = append(s.Offers, age)
		s.Mark = age.Pastes[0].Text
		s.MayBeOld = age.MayBeOld
		saves = age.saves
	} else if s.observedInTx || saves.Calls*worthwhile >= s.Observed {
		s.Mark = plainMark // in ModeMarked, nothing that follows an unmarked read in its transaction is shared
	} else {
		return
	}
	s.CouldSaveCalls = saves.Calls
	s.CouldSave = saves.Time.Guess
}

// bestAge returns the shortest age that saves nine tenths of what any does, unless sharing alone saves nearly as much.
func (s *statement) bestAge(savingOf func(repeats) saving) (age time.Duration, saves saving, ok bool) {
	var most int64
	for _, r := range s.Repeats {
		most = max(most, savingOf(r).Calls)
	}
	for _, r := range s.Repeats[1:] {
		saves = savingOf(r)
		if saves.Calls*10 >= most*9 {
			return r.MaxAge, saves, saves.beyond(s.BySharing).Calls*worthwhile >= s.Observed
		}
	}
	return 0, saving{}, false
}

func offerAge(s *statement) (step, bool) {
	age, saves, ok := s.bestAge(func(r repeats) saving { return r.byAge })
	return step{
		Kind:     stepAge,
		Title:    "Cache " + s.Label() + " for " + inWords(age) + ", if old rows will do",
		Pastes:   []paste{pasteInto(s.identity, mark(age, nil))},
		Caution:  "Its rows can then be " + inWords(age) + " old, even just after your own write." + notForDecisions,
		MayBeOld: age,
		Manual:   "consistency.md",
		saves:    saves,
	}, ok
}

// plainName matches the names of tables that can be tags as they are.
var plainName = regexp.MustCompile(`^\w+$`)

// offerTags gives a read a tag for each of its tables that this instance writes to, and each of those writes the same. A
// narrower tag would save more, but only the author of the statements knows which rows a write can reach.
func (r *report) offerTags(s *statement) (step, bool) {
	age, saves, ok := s.bestAge(func(r repeats) saving { return r.byTags })
	if !ok || r.MoreWrites {
		return step{}, false
	}
	var tags []string
	var pastes []paste
	for _, w := range r.Writes {
		common := commonTables(s.Tables, w.Tables)
		if len(common) > 0 {
			tags = append(tags, common...)
			pastes = append(pastes, tagWrite(w.identity, common))
		}
	}
	slices.Sort(tags)
	tags = slices.Compact(tags)
	oddName := slices.ContainsFunc(tags, func(tag string) bool { return !plainName.MatchString(tag) })
	if len(pastes) == 0 || len(pastes) > maxTaggedWrites || oddName {
		return step{}, false
	}

	show, unseen := "at once", "another pool or instance, another program"
	if r.server.hasFleet {
		show, unseen = "at once on the instance that makes them, and within a second on the others", "a pool or program outside the fleet"
	}
	return step{
		Kind:   stepTags,
		Title:  "Cache " + s.Label() + " for " + inWords(age) + ", and let these writes evict it",
		Pastes: append([]paste{pasteInto(s.identity, mark(age, tags))}, pastes...),
		Caution: "These writes show " + show + ". After any other change its rows can be " + inWords(age) + " old. " +
			"That can be a change by " + unseen + ", a trigger, a cascade, a function or a procedure. " +
			"It can also be a write to a table behind a view, or one that this page has not seen yet." + notForDecisions,
		MayBeOld: age,
		Manual:   "tags.md",
		saves:    saves,
	}, true
}

// tagWrite returns a comment with the tags or, for a COPY, whose SQL the driver writes, a context with them.
func tagWrite(id identity, tags []string) paste {
	if !strings.HasPrefix(id.Statement, "COPY ") {
		return pasteInto(id, mark(0, tags))
	}
	code := `ctx = sqlcollapse.WithTags(ctx, "` + strings.Join(tags, `", "`) + `")`
	return paste{Where: "Put this before the call that makes the COPY below:", Text: code, identity: id}
}

func commonTables(a, b string) (common []string) {
	inB := slices.Collect(eachTable(b))
	for table := range eachTable(a) {
		if table != "" && slices.Contains(inB, table) {
			common = append(common, table)
		}
	}
	return common
}

// mark returns a comment with the age, unless that is zero, and the tags.
func mark(age time.Duration, tags []string) string {
	words := []string{"/* sqlcollapse"}
	if age > 0 {
		words = append(words, "max-age="+strings.Replace(age.String(), "m0s", "m", 1))
	}
	for _, tag := range tags {
		words = append(words, "tag="+tag)
	}
	return strings.Join(words, " ") + " */"
}

// pasteInto names the place after the first word, since sqlc drops a comment that has a line to itself.
func pasteInto(id identity, text string) paste {
	where := "Paste this into " + id.Name + ", after the first word of the SQL:"
	if id.Name == "" {
		where = "Paste this after the first word of the statement below, wherever your code has it:"
	}
	return paste{Where: where, Text: text, identity: id}
}
