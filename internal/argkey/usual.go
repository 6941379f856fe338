package argkey

import (
	"strconv"
	"strings"
)

// AppendUsual appends text with each value in it spelt the usual way, so that
// "user:07" and "user:7" become one text:
//
//   - a UUID has its four dashes, and neither braces nor "urn:uuid:";
//   - a number has no plus sign, and no zeros before it or at the end of its fraction;
//   - a number like 1e+06, as Go prints a float64 that came from JSON, is written out;
//   - a word for true or false is 1 or 0;
//   - there is no space but between two words.
//
// Different values may become one text too, as "1.07" and "1.7" do. Letter case
// stays as it is.
func AppendUsual(dst, text []byte) []byte {
	for i := 0; i < len(text); {
		before := at(text, i-1)
		rest := text[i:]
		if len(rest) >= uuidDigits && !isHex(before) {
			if digits, n := cutUUID(rest); n > 0 {
				dst = appendDashed(dst, &digits)
				i += n
				continue
			}
		}
		n := 1
		switch c := rest[0]; {
		case isDigit(c):
			dst, n = appendNumber(dst, rest)
		case isLetter(c):
			dst, n = appendWord(dst, rest, before)
		case c == '+' && !isAlphanumeric(before) && isDigit(at(rest, 1)):
		case isSpace(c) && (!isAlphanumeric(before) || !isAlphanumeric(at(rest, 1))):
		default:
			dst = append(dst, c)
		}
		i += n
	}
	return dst
}

const (
	uuidSize   = 16
	uuidDigits = 2 * uuidSize
	urnPrefix  = "urn:uuid:"
)

// cutUUID returns the digits of the UUID that s begins with, and how many bytes
// of s it takes. That is zero if there is none.
func cutUUID(s []byte) (digits [uuidDigits]byte, n int) {
	braced := at(s, 0) == '{'
	if braced {
		n = 1
	} else if len(s) > len(urnPrefix) && s[3] == ':' && strings.EqualFold(string(s[:len(urnPrefix)]), urnPrefix) {
		n = len(urnPrefix)
	}
	for i := range digits {
		if i > 0 && i%4 == 0 && at(s, n) == '-' { // PostgreSQL allows one after any four digits
			n++
		}
		if !isHex(at(s, n)) {
			return digits, 0
		}
		digits[i] = s[n]
		n++
	}
	switch {
	case braced && at(s, n) == '}':
		return digits, n + 1
	case braced || isHex(at(s, n)):
		return digits, 0
	}
	return digits, n
}

func appendDashed(dst []byte, digits *[uuidDigits]byte) []byte {
	dst = append(dst, digits[:8]...)
	for i := 8; i < 20; i += 4 {
		dst = append(append(dst, '-'), digits[i:i+4]...)
	}
	return append(append(dst, '-'), digits[20:]...)
}

// appendNumber appends the number that s begins with, and returns how many bytes
// of s it takes.
func appendNumber(dst, s []byte) (_ []byte, n int) {
	if f, n := cutExponential(s); n > 0 {
		return strconv.AppendFloat(dst, f, 'f', -1, 64), n
	}
	n = count(s, isDigit)
	dst = append(dst, withoutLeadingZeros(s[:n])...)
	if at(s, n) != '.' || !isDigit(at(s, n+1)) {
		return dst, n
	}
	fraction := s[n+1:]
	fraction = fraction[:count(fraction, isDigit)]
	n += 1 + len(fraction)
	for len(fraction) > 0 && fraction[len(fraction)-1] == '0' {
		fraction = fraction[:len(fraction)-1]
	}
	if len(fraction) > 0 {
		// The dot may just as well stand between two numbers.
		dst = append(append(dst, '.'), withoutLeadingZeros(fraction)...)
	}
	return dst, n
}

// cutExponential returns the number like 1.5e+06 that s begins with, and how many bytes of s it takes. That is zero if
// there is none.
func cutExponential(s []byte) (f float64, n int) {
	n = count(s, isDigit)
	if at(s, n) == '.' {
		n += 1 + count(s[n+1:], isDigit)
	}
	if at(s, n) != 'e' && at(s, n) != 'E' || at(s, n+1) != '+' {
		return 0, 0
	}
	n += len("e+")
	n += count(s[n:], isDigit)
	f, err := strconv.ParseFloat(string(s[:n]), 64)
	if err != nil || f > 1<<53 { // beyond that a float64 has lost digits
		return 0, 0
	}
	return f, n
}

func withoutLeadingZeros(digits []byte) []byte {
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}

// appendWord appends the word that s begins with, and returns how many bytes of s
// it takes. before is the byte before s, or zero.
func appendWord(dst, s []byte, before byte) (_ []byte, n int) {
	n = count(s, isLetter)
	// A UUID may follow a word with nothing between them, and begin with letters.
	for start := 1; start <= n && len(s)-start >= uuidDigits; start++ {
		if digits, length := cutUUID(s[start:]); length > 0 && !isAlphanumeric(at(s, start+length)) {
			return appendDashed(append(dst, s[:start]...), &digits), start + length
		}
	}
	isLabel := before == 0 && n < len(s) && n < len("true") // such as the t of "t:7"
	if digit, ok := truthOf(s[:n]); ok && !isLabel && !isDigit(before) && !isDigit(at(s, n)) {
		return append(dst, digit), n
	}
	return append(dst, s[:n]...), n
}

// truthOf returns '1' or '0' for a word that PostgreSQL takes for a boolean.
func truthOf(word []byte) (digit byte, ok bool) {
	var lower [len("false")]byte
	if len(word) > len(lower) {
		return 0, false
	}
	for i, c := range word {
		lower[i] = c | 0x20 // only a letter becomes a lower-case letter
	}
	switch string(lower[:len(word)]) {
	case "true", "t", "yes", "y", "on":
		return '1', true
	case "false", "f", "no", "n", "off":
		return '0', true
	}
	return 0, false
}

// at returns s[i], or zero if s has no such byte.
func at(s []byte, i int) byte {
	if i < 0 || i >= len(s) {
		return 0
	}
	return s[i]
}

// count returns how many bytes at the start of s match.
func count(s []byte, matches func(byte) bool) (n int) {
	for n < len(s) && matches(s[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool        { return '0' <= c && c <= '9' }
func isLetter(c byte) bool       { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isHex(c byte) bool          { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }
func isAlphanumeric(c byte) bool { return isDigit(c) || isLetter(c) }
func isSpace(c byte) bool        { return c == ' ' || '\t' <= c && c <= '\r' }
