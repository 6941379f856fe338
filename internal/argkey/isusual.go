package argkey

import "bytes"

// IsPlainlyUsual reports whether a quick look shows that [AppendUsual] would leave text as it is. That is so for most
// tags: those made of words, integers and dashed UUIDs, with colons between them. False proves nothing.
func IsPlainlyUsual(text []byte) bool {
	partStart := 0 // just after the last colon
	for i := 0; i < len(text); {
		if i == partStart && startsWithDashedUUID(text[i:]) {
			if i >= len(urnPrefix) && bytes.EqualFold(text[i-len(urnPrefix):i], []byte(urnPrefix)) {
				return false
			}
			i += dashedUUIDSize + len(":")
			partStart = i
			continue
		}
		start := i
		c := text[i]
		i++
		switch {
		case isLetter(c):
			for i < len(text) && isLetter(text[i]) {
				i++
			}
			if i-start <= len("false") && mayBeginTruth(c) {
				if _, isTruth := truthOf(text[start:i]); isTruth {
					return false
				}
			}
		case isDigit(c):
			for i < len(text) && isDigit(text[i]) {
				i++
			}
			if c == '0' && i-start > 1 || at(text, i) == '.' {
				return false
			}
		case c == ':':
			partStart = i
		case c == '+', isSpace(c):
			return false
		}
		if i-partStart >= uuidDigits { // there is room for a UUID in another spelling
			return false
		}
	}
	return true
}

const dashedUUIDSize = uuidDigits + 4

// startsWithDashedUUID also asks that a colon follows, or nothing.
func startsWithDashedUUID(s []byte) bool {
	if len(s) < dashedUUIDSize || len(s) > dashedUUIDSize && s[dashedUUIDSize] != ':' {
		return false
	}
	if s[8] != '-' || s[13] != '-' || s[18] != '-' || s[23] != '-' {
		return false
	}
	digits := 0
	for _, c := range s[:dashedUUIDSize] {
		digits += int(oneIfHex[c])
	}
	return digits == uuidDigits
}

// oneIfHex spares a branch for each digit of a UUID, which the processor could not predict.
var oneIfHex = func() (table [256]uint8) {
	for _, c := range "0123456789abcdefABCDEF" {
		table[c] = 1
	}
	return table
}()

// mayBeginTruth reports whether one of the words of truthOf begins with a letter.
func mayBeginTruth(letter byte) bool {
	lower := letter | 0x20
	return lower == 't' || lower == 'f' || lower == 'y' || lower == 'n' || lower == 'o'
}
