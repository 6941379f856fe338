package debugpage

import (
	"regexp"
	"strings"
	"time"
)

const (
	plainMark = "/* sqlcollapse */"

	// A mark is advised if it saves one call in so many. It has the shortest age that gives nine tenths of the most.
	worthMarking = 20

	tenSeconds = 2 // in ages
)

// advise chooses the mark for s.
func (s *statement) advise() {
	if s.Observed == 0 || s.Diverged > 0 {
		return
	}
	var most int64
	for _, r := range s.Repeats {
		most = max(most, r.Unchanged)
	}
	if most*worthMarking < s.Observed {
		if s.InTx > 0 {
			s.Mark = plainMark // nothing that follows an unmarked read in its transaction is shared
		}
		return
	}
	for s.Repeats[s.advised].Unchanged*10 < most*9 {
		s.advised++
	}
	r := s.Repeats[s.advised]
	s.CouldSaveCalls, s.CouldSave = r.Unchanged, r.UnchangedTime
	switch {
	case r.MaxAge > 0:
		s.Mark = maxAgeMark(r.MaxAge, tagFor(s.Statement))
	case s.InTx > 0:
		s.Mark = "/* sqlcollapse relaxed */" // with no option it would be Strict there, and join nothing in flight
	default:
		s.Mark = plainMark
	}
}

// Untagged returns the counts for a cache that no write evicts, if that would save clearly more than Mark. Its age is
// Mark's, and at least 10 s.
func (s statement) Untagged() *repeats {
	r := s.Repeats[max(s.advised, tenSeconds)]
	if s.Diverged > 0 || r.Calls == r.Unchanged || (r.Calls-r.Unchanged)*worthMarking < s.Observed {
		return nil
	}
	return &r
}

// Mark returns the comment that gives r's age.
func (r repeats) Mark() string { return maxAgeMark(r.MaxAge, "") }

func maxAgeMark(age time.Duration, tag string) string {
	return "/* sqlcollapse max-age=" + strings.Replace(age.String(), "m0s", "m", 1) + tag + " */"
}

var readByID = regexp.MustCompile(`(?i)^SELECT [^()]+ FROM (\w+) WHERE (?:\w+\.)?id = (\$\d+)(?: LIMIT \?)?$`)

// tagFor returns a tag for the read of one row by its id. For other reads only their author knows which writes matter.
func tagFor(query string) string {
	m := readByID.FindStringSubmatch(query)
	if m == nil || strings.Count(strings.ToUpper(query), " FROM ") > 1 {
		return ""
	}
	return " tag=" + m[1] + ":" + m[2]
}
