package argkey

import (
	"bytes"
	"encoding/hex"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Spelling is a text that an argument puts into a tag.
type Spelling struct {
	Text string

	// Extra says that it is only another way to write what the other Spellings
	// stand for, and so counts against no limit.
	Extra bool
}

// Spellings returns the texts of the values that an argument holds: its own, or
// those of its elements if it is a list. A value comes as it was written and, if
// that differs, in its usual spelling. It reports false if a value has no [Text].
//
// A long list is cut off once more than maxValues of its elements are there.
func Spellings(arg any, maxValues int) ([]Spelling, bool) {
	s := speller{room: maxValues + 1}
	ok := s.add(reflect.ValueOf(arg), 0)
	return s.spellings, ok
}

// HasOneSpelling reports whether [Spellings] would return nothing but text, which
// is the [Text] of arg. It does not allocate for a short text.
func HasOneSpelling(arg any, text string) bool {
	if _, isString := arg.(string); len(text) == uuidSize && !isString || isRawUUID(text) {
		return false
	}
	if mayBeList(text) || strings.HasPrefix(text, byteaPrefix) || len(textsByMethod(reflect.ValueOf(arg))) > 0 {
		return false
	}
	if _, isUnusual := respellNumber(text); isUnusual {
		return false
	}
	var written, usual [64]byte
	own := append(written[:0], text...)
	return IsPlainlyUsual(own) || bytes.Equal(AppendUsual(usual[:0], own), own)
}

type speller struct {
	spellings []Spelling
	room      int // for further values
}

func (s *speller) add(given reflect.Value, depth int) bool {
	v, ok := resolve(given)
	if !ok || !v.IsValid() || depth > maxDepth {
		return false
	}
	if elements, isList := elementsOf(v); isList {
		return s.addEach(elements, depth)
	}
	text, ok := textOf(v)
	if !ok {
		return false
	}
	if elements, isList := parseList(text, s.room); isList && !isRawUUID(text) {
		s.addExtra(text) // only the server knows whether "{1,2}" is a list or a string
		return s.addEach(reflect.ValueOf(elements), depth)
	}
	s.addValue(text, isBytes(v))
	for _, other := range textsByMethod(given) {
		if other != text {
			s.addExtra(other)
		}
	}
	return true
}

func (s *speller) addEach(elements reflect.Value, depth int) bool {
	for i := 0; i < elements.Len() && s.room > 0; i++ {
		if !s.add(elements.Index(i), depth+1) {
			return false
		}
	}
	return true
}

func (s *speller) addValue(text string, binary bool) {
	s.room--
	s.spellings = append(s.spellings, Spelling{Text: text})
	if raw, ok := decodeBytea(text); ok {
		text = raw
		binary = true
		s.addExtra(text)
	}
	if len(text) == uuidSize && binary || isRawUUID(text) {
		s.addExtra(formatUUID([]byte(text)))
	}
	if isRawUUID(text) {
		return
	}
	usual := string(AppendUsual(nil, []byte(text)))
	if usual != text {
		s.addExtra(usual)
	}
	if number, isUnusual := respellNumber(usual); isUnusual {
		s.addExtra(number)
	}
}

// respellNumber returns the usual spelling of a number such as "1e3", ".5", "7." or "-0". [AppendUsual] leaves those
// alone, since within a longer text they may be no number.
func respellNumber(text string) (usual string, isUnusual bool) {
	if text == "" || isLetter(text[0]) {
		return "", false
	}
	f, isNumber := parseNumber(text)
	if !isNumber {
		return "", false
	}
	if f == 0 {
		return "0", text != "0"
	}
	if !strings.ContainsAny(text, "eE.") { // a long integer would lose digits as a float
		return "", false
	}
	usual = strconv.FormatFloat(f, 'f', -1, 64)
	return usual, usual != text
}

func (s *speller) addExtra(text string) {
	s.spellings = append(s.spellings, Spelling{Text: text, Extra: true})
}

// isRawUUID reports whether text is as long as a UUID's bytes, and cannot be read.
func isRawUUID(text string) bool {
	isBinary := func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) }
	return len(text) == uuidSize && strings.ContainsFunc(text, isBinary)
}

// byteaPrefix begins PostgreSQL's text of binary data.
const byteaPrefix = `\x`

func decodeBytea(text string) (raw string, ok bool) {
	digits, ok := strings.CutPrefix(text, byteaPrefix)
	if !ok {
		return "", false
	}
	decoded, err := hex.DecodeString(digits)
	return string(decoded), err == nil
}
