package check

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// How many writes a Finding names.
const (
	maxDirect   = 8
	maxIndirect = 3
)

func describe(t *sqltext.Text, contextTags int) Statement {
	outline := t.Outline()
	return Statement{Statement: t.RedactedStart(), Name: t.Name, Tables: outline.Tables, Tags: outline.Tags, ContextTags: contextTags}
}

// blame explains a change to the rows of a read of the given tables. writes are those that were made meanwhile. None of
// them has shared a tag with the read, or it would have been evicted.
func blame(read Statement, tables []string, writes []recentWrite, byStream bool) Finding {
	f := Finding{Read: read}
	if byStream {
		f.Cause = "the change stream showed no change to its rows; they may go by something that its plan does not show, " +
			"such as a function that is wrongly declared IMMUTABLE"
		f.Fix = "if the rows go only by tables, report this as a bug; until then add the comment /* sqlcollapse off */"
		return f
	}
	slices.SortFunc(writes, func(a, b recentWrite) int { return cmp.Compare(b.last, a.last) })
	var indirect []recentWrite
	for _, w := range writes {
		if slices.ContainsFunc(w.tables(), func(table string) bool { return slices.Contains(tables, table) }) {
			f.Writes = append(f.Writes, Suspect{w.Statement, whyOf(read, w.Statement)})
		} else {
			indirect = append(indirect, w)
		}
	}
	slices.SortStableFunc(f.Writes, func(a, b Suspect) int { return slices.Index(whys, a.Why) - slices.Index(whys, b.Why) })
	f.Writes = f.Writes[:min(len(f.Writes), maxDirect)]

	// A busy table always has writes whose tags rightly had other values, and those must not hide a cascade.
	if !HasPlainFault(&f) {
		f.Writes = append(f.Writes, likelyCascades(read, tables, indirect)...)
	}
	f.Cause, f.Fix = advise(f.Writes)
	return f
}

var whys = []Why{NoTag, OtherTags, OtherValues, OtherTables}

func (s *Statement) tables() []string {
	if s.Tables == "" {
		return nil
	}
	return strings.Split(s.Tables, ", ")
}

// whyOf says why a write to a read's table has not evicted it. Tags from a context cannot be seen, so they may be right.
func whyOf(read, write Statement) Why {
	switch {
	case write.Tags == "" && write.ContextTags == 0:
		return NoTag
	case read.ContextTags > 0 || write.ContextTags > 0:
		return OtherValues
	}
	readForms := formsOf(read.Tags)
	if slices.ContainsFunc(formsOf(write.Tags), func(form string) bool { return slices.Contains(readForms, form) }) {
		return OtherValues
	}
	return OtherTags
}

var argument = regexp.MustCompile(`\$\d+`)

// formsOf returns tags with ? for each value.
func formsOf(tags string) []string {
	return strings.Fields(argument.ReplaceAllLiteralString(strings.ToLower(tags), "?"))
}

// likelyCascades picks among writes to other tables than the read's. The parent of a cascade tends to be named in the
// child or its columns, as orders is in order_items and order_id.
func likelyCascades(read Statement, tables []string, writes []recentWrite) []Suspect {
	names := strings.ToLower(read.Statement + " " + strings.Join(tables, " "))
	isNamed := func(table string) bool {
		return strings.Contains(names, strings.TrimSuffix(strings.ToLower(table), "s"))
	}
	var byLikelihood [4][]Suspect // the likeliest first
	for _, w := range writes {
		place := 0
		if !w.deletes && w.Tables != "" { // with no tables it is a procedure, which can write anywhere
			place += 2
		}
		if !slices.ContainsFunc(w.tables(), isNamed) {
			place++
		}
		byLikelihood[place] = append(byLikelihood[place], Suspect{w.Statement, OtherTables})
	}
	return slices.Concat(byLikelihood[:]...)[:min(len(writes), maxIndirect)]
}

// HasPlainFault reports whether a write to the read's tables cannot have shared a tag with it, whatever its arguments.
func HasPlainFault(f *Finding) bool {
	return len(f.Writes) > 0 && (f.Writes[0].Why == NoTag || f.Writes[0].Why == OtherTags)
}

func advise(writes []Suspect) (cause, fix string) {
	const (
		elsewhere    = "another program or instance, or a replica that lagged"
		fixElsewhere = "have that program call ForgetTags, or rely on the age alone and remove the read's tags"
	)
	if len(writes) == 0 {
		return "this pool made no write meanwhile, so it was " + elsewhere, fixElsewhere
	}
	switch writes[0].Why {
	case NoTag:
		return "a write to its tables has no tag", "give the write the read's tag"
	case OtherTags:
		return "a write to its tables has none of its tags", "check the spelling, or add the read's tag to the write"
	case OtherValues:
		return "the writes to its tables had tags with other values; else it was a cascade, a trigger, " + elsewhere,
			"check that each $n in the tags is the argument that names the row, that the words shown as ? are spelt alike, " +
				"and that a write has a tag for each row that it changes"
	default:
		return "this pool did not write to its tables, so it was a cascade, a trigger, a function, " + elsewhere,
			"give the read's tag to the write that leads to the change; or " + fixElsewhere
	}
}
