package check

import (
	"fmt"
	"strings"
)

// A Finding is the public MissedEviction, which has the documentation.
type Finding struct {
	Read   Statement
	Writes []Suspect // the likeliest first
	Cause  string    // a sentence that says what probably went wrong
	Fix    string    // and one that says what to do
	Count  int64     // how often this read has missed an eviction

	Fingerprint uint64 // of the read
}

// A Statement describes a read or a write, as the fields of the same names in an Event do.
type Statement struct {
	Statement   string
	Name        string
	Tables      string
	Tags        string
	ContextTags int
}

// A Suspect is a write that may have changed a read's rows.
type Suspect struct {
	Write Statement
	Why   Why
}

// A Why says why a write is suspected. It reads as a clause about the write.
type Why string

// The reasons to suspect a write, from the strongest to the weakest.
const (
	NoTag       Why = "it has no tag"
	OtherTags   Why = "its tags are spelt otherwise"
	OtherValues Why = "its tags had other values"
	OtherTables Why = "it may reach the read's tables by a cascade, a trigger or a function"
)

// String returns the statement, with its name and tags.
func (s Statement) String() string {
	var about []string
	if s.Name != "" {
		about = append(about, s.Name)
	}
	for tag := range strings.FieldsSeq(s.Tags) {
		about = append(about, "tag="+tag)
	}
	if s.ContextTags > 0 {
		about = append(about, "tags on its context")
	}
	if len(about) == 0 {
		return s.Statement
	}
	return fmt.Sprintf("%s [%s]", s.Statement, strings.Join(about, ", "))
}

// String returns the write, and why it is suspected.
func (s Suspect) String() string { return fmt.Sprintf("%v: %s", s.Write, s.Why) }

// String returns the whole finding, in several lines.
func (f Finding) String() string {
	text := fmt.Sprintf("missed eviction of %v\n  cause: %s\n", f.Read, f.Cause)
	for _, w := range f.Writes {
		text += fmt.Sprintf("  write: %v\n", w)
	}
	return text + "  fix: " + f.Fix
}
