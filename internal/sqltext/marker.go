package sqltext

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Marker is what the comments of a text that start with the word "sqlcollapse" ask for.
//
// Off, Invalid, Strict, Local and the tags only restrict, so they hold even without Present. That happens when
// the dialect is Unknown and only some of its readings see the comment.
type Marker struct {
	Present bool
	Off     bool
	Strict  bool // never together with Relaxed or a duration
	Relaxed bool
	Global  bool
	Local   bool
	Invalid bool // an unknown word, a bad duration or tag, or words that contradict each other
	BadTag  bool // an Invalid comment speaks of a tag, so Tags may lack what was meant

	// Tags are templates such as user:$1, in which each $ is followed by a number from 1 to 65535. They share no
	// memory with the text.
	Tags []string

	// Each is -1 when not given.
	MaxAge, StaleWhileRevalidate, StaleIfError time.Duration
}

const (
	markerName = "sqlcollapse"
	notGiven   = time.Duration(-1)
)

var noMarker = Marker{MaxAge: notGiven, StaleWhileRevalidate: notGiven, StaleIfError: notGiven}

// parseMarker returns noMarker if the comment is not one.
func parseMarker(comment string) Marker {
	m := noMarker
	s := strings.TrimLeft(commentBody(comment), "* \t\r\n") // each line of a block may begin with a star
	if !equalFold(s[:skip(s, 0, wordByte)], markerName) {
		return m
	}
	m.Present = true
	s = s[len(markerName):]
	m.Invalid = s != "" && byteClass[s[0]] != spaceByte
	for word := range strings.FieldsSeq(s) {
		if !m.addWord(word) {
			m.Invalid = true
		}
	}
	if m.Strict && (m.Relaxed || max(m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError) != notGiven) {
		m.Invalid = true
	}
	m.BadTag = m.Invalid && strings.Contains(strings.ToLower(s), "tag")
	return m
}

func (m *Marker) addWord(word string) (ok bool) {
	name, value, _ := strings.Cut(word, "=")
	switch {
	case word == "*":
	case equalFold(word, "off"):
		m.Off = true
	case equalFold(word, "strict"):
		m.Strict = true
	case equalFold(word, "relaxed"):
		m.Relaxed = true
	case equalFold(word, "global"):
		m.Global = true
	case equalFold(word, "local"):
		m.Local = true
	case equalFold(name, "tag") && isTagTemplate(value):
		m.Tags = append(m.Tags, strings.Clone(value))
	case equalFold(name, "max-age"):
		return setDuration(&m.MaxAge, value)
	case equalFold(name, "stale-while-revalidate"):
		return setDuration(&m.StaleWhileRevalidate, value)
	case equalFold(name, "stale-if-error"):
		return setDuration(&m.StaleIfError, value)
	default:
		return false
	}
	return true
}

// isTagTemplate refuses what was likely meant as a list, as quotes or as another kind of placeholder. Taken as it
// stands, such a tag would match no other.
func isTagTemplate(s string) bool {
	if strings.ContainsAny(s, ",;'\"`?@(){}") {
		return false
	}
	for i := range len(s) {
		if s[i] == '$' && argNumber(s[i+1:skip(s, i+1, digitByte)]) == 0 {
			return false
		}
	}
	return s != ""
}

// argNumber returns the n of $n, or 0 if no server takes that many arguments.
func argNumber(digits string) int {
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0
	}
	return int(n)
}

func setDuration(field *time.Duration, value string) (ok bool) {
	d, err := time.ParseDuration(strings.ToLower(value))
	if err != nil || d < 0 || *field != notGiven && *field != d {
		return false
	}
	*field = d
	return true
}

// addComment takes in one more comment of the text. Among several markers the stricter level and the shorter
// duration win, and an option that only one of them gives stands.
func (m *Marker) addComment(comment string) {
	o := parseMarker(comment)
	if !o.Present {
		return
	}
	m.Present = true
	m.Relaxed = m.Relaxed || o.Relaxed
	m.Global = m.Global || o.Global
	m.MaxAge = shorterGiven(m.MaxAge, o.MaxAge)
	m.StaleWhileRevalidate = shorterGiven(m.StaleWhileRevalidate, o.StaleWhileRevalidate)
	m.StaleIfError = shorterGiven(m.StaleIfError, o.StaleIfError)
	m.addWarnings(o)
}

func shorterGiven(a, b time.Duration) time.Duration {
	if a == notGiven || b == notGiven {
		return max(a, b)
	}
	return min(a, b)
}

// intersect takes in another reading of the same text. It keeps only the permissions that both give.
func (m *Marker) intersect(o Marker) {
	m.Present = m.Present && o.Present
	m.Relaxed = m.Relaxed && o.Relaxed
	m.Global = m.Global && o.Global
	m.MaxAge = min(m.MaxAge, o.MaxAge)
	m.StaleWhileRevalidate = min(m.StaleWhileRevalidate, o.StaleWhileRevalidate)
	m.StaleIfError = min(m.StaleIfError, o.StaleIfError)
	m.addWarnings(o)
}

// addWarnings takes from o what restricts sharing.
func (m *Marker) addWarnings(o Marker) {
	m.Off = m.Off || o.Off
	m.Invalid = m.Invalid || o.Invalid
	m.Local = m.Local || o.Local
	m.BadTag = m.BadTag || o.BadTag
	if !slices.Equal(m.Tags, o.Tags) {
		m.Tags = append(m.Tags, o.Tags...)
	}
	m.Strict = m.Strict || o.Strict
	if m.Strict {
		m.Relaxed = false
		m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError = notGiven, notGiven, notGiven
	}
}
