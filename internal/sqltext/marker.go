package sqltext

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Marker is what the comments of a text that start with the word "sqlcollapse" ask for.
//
// Off, Invalid, Strict, Local and the tags only restrict, so they hold even without Present. That happens when
// the dialect is Unknown and the text has the comment in only some dialects.
type Marker struct {
	Present bool
	Off     bool
	Strict  bool // never together with Relaxed or a duration
	Relaxed bool

	OwnWrites bool // never together with Strict, Relaxed or a duration

	Global  bool
	Local   bool
	Invalid bool // an unknown word, a bad duration or tag, or words that contradict each other
	BadTag  bool // an Invalid comment speaks of a tag, so Tags may lack what was meant

	// Fault says what is Invalid. It goes into logs and traces, so it quotes nothing of the comment, which may hold data.
	Fault string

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

func (m *Marker) hasDuration() bool {
	return max(m.MaxAge, m.StaleWhileRevalidate, m.StaleIfError) != notGiven
}

// PromisesOnlyReads reports whether the comment vouches for the functions that its statement calls. One with nothing but
// tags does not, since that is also how a call of a function that writes is tagged.
func (m *Marker) PromisesOnlyReads() bool {
	onlyTags := len(m.Tags) > 0 && !m.Strict && !m.OwnWrites && !m.Relaxed && !m.hasDuration()
	return m.Present && !m.Off && !m.Invalid && !onlyTags
}

// parseMarker returns noMarker if the comment is not one.
func parseMarker(comment string) Marker {
	m := noMarker
	s := strings.TrimLeft(commentBody(comment), "* \t\r\n") // each line of a block may begin with a star
	name := s[:skip(s, 0, wordByte)]
	if !equalFold(name, markerName) && !looksLikeMarker(s) {
		return m
	}
	m.Present = true
	s = s[len(name):]
	if !equalFold(name, markerName) || s != "" && byteClass[s[0]] != spaceByte {
		m.Fault = "the comment has to begin with sqlcollapse and a space"
	}
	n := 1
	for word := range strings.FieldsSeq(s) {
		n++
		understood := m.addWord(word)
		if !understood && m.Fault == "" {
			m.Fault = faultOf(word, n)
		}
	}
	relaxed := m.Relaxed || m.hasDuration()
	if m.Strict && relaxed {
		m.Fault = cmp.Or(m.Fault, "strict does not go with relaxed or a duration")
	}
	if m.OwnWrites && (m.Strict || relaxed) {
		m.Fault = cmp.Or(m.Fault, "own-writes does not go with strict, relaxed or a duration")
	}
	m.Invalid = m.Fault != ""
	m.BadTag = m.Invalid && strings.Contains(strings.ToLower(name+s), "tag")
	return m
}

// looksLikeMarker finds a comment that was meant as a marker, but has the name misspelt or left out. If it were
// ignored, a write would silently evict nothing.
func looksLikeMarker(body string) bool {
	return (hasPrefixFold(body, "sql") || strings.Contains(body, "$")) && misnamed.MatchString(body[:min(len(body), 256)])
}

var misnamed = regexp.MustCompile(`(?i)^(?:sql[-_]?col\w*\s+[\w\s]*(?:tag|max-age|stale-[\w-]+)=|(?:\S+=\S+\s+)*tag=\S*\$[1-9])`)

var withoutDashes = strings.NewReplacer("-", "", "_", "")

// faultOf describes the nth word of a comment, which addWord has refused.
func faultOf(word string, n int) string {
	name, _, _ := strings.Cut(strings.ToLower(word), "=")
	for _, known := range []string{"max-age", "stale-while-revalidate", "stale-if-error"} {
		if name != known && withoutDashes.Replace(name) == withoutDashes.Replace(known) {
			return "the word " + name + " has to be spelt " + known
		}
	}
	switch name {
	case "tag":
		return fmt.Sprintf("malformed tag= in word number %d", n)
	case "max-age", "stale-while-revalidate", "stale-if-error":
		return name + " needs one duration, such as 30s or 24h, and then a space"
	}
	return fmt.Sprintf("it has an unknown word, number %d", n)
}

func (m *Marker) addWord(word string) (ok bool) {
	name, value, _ := strings.Cut(word, "=")
	switch {
	case word == "*":
	case equalFold(word, "off"):
		m.Off = true
	case equalFold(word, "strict"):
		m.Strict = true
	case equalFold(word, "own-writes"):
		m.OwnWrites = true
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

// isTagTemplate refuses what was likely meant as a list, as quotes, as a wildcard or as another placeholder. Taken as it
// stands, such a tag would match no other.
func isTagTemplate(s string) bool {
	if strings.ContainsAny(s, ",;'\"`?@(){}%*") {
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
	m.OwnWrites = m.OwnWrites || o.OwnWrites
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

// intersect takes in the marker that another dialect finds in the same text. It keeps only the permissions that both give.
func (m *Marker) intersect(o Marker) {
	m.Present = m.Present && o.Present
	m.OwnWrites = m.OwnWrites && o.OwnWrites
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
	m.Fault = cmp.Or(m.Fault, o.Fault)
	m.Local = m.Local || o.Local
	m.BadTag = m.BadTag || o.BadTag
	if !slices.Equal(m.Tags, o.Tags) {
		m.Tags = append(m.Tags, o.Tags...)
	}
	m.Strict = m.Strict || o.Strict
	m.OwnWrites = m.OwnWrites && !m.Strict
	if m.Strict || m.OwnWrites {
		m.Relaxed = false
		m.MaxAge = notGiven
		m.StaleWhileRevalidate = notGiven
		m.StaleIfError = notGiven
	}
}
