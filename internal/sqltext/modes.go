package sqltext

import (
	"iter"
	"strings"
	"unicode/utf8"
)

// A server's settings can change where a quote ends. A role, a DSN or a hook can set them for each connection, so no
// question to the server settles them. Instead a text is read under all of them, and the most cautious reading wins.

// A mode is a set of settings that differ from the dialect's defaults.
type mode uint8

const (
	otherBackslash mode = 1 << iota // standard_conforming_strings=off, or NO_BACKSLASH_ESCAPES
	ansiQuotes                      // MySQL's ANSI_QUOTES
	bracketQuotes                   // MariaDB's MSSQL
	gbk                             // also Big5, GB18030 and UHC
	shiftJIS
)

// otherReadings yields a lexer for each mode under which text has other tokens than by default, and a server would
// run it. Nearly every text has none.
func otherReadings(text string, d Dialect) iter.Seq[lexer] {
	return func(yield func(lexer) bool) {
		switch d {
		case Unknown: // its reading as SQLite's covers the brackets
			if yieldReadings(text, Postgres, 0, yield) {
				yieldReadings(text, MySQL, bracketQuotes, yield)
			}
		case Postgres, MySQL:
			yieldReadings(text, d, 0, yield)
		}
	}
}

// yieldReadings is otherReadings for one dialect. It returns false as soon as yield does.
func yieldReadings(text string, d Dialect, except mode, yield func(lexer) bool) bool {
	relevant := relevantModes(text, d) &^ except
	for m := relevant; m != 0; m = (m - 1) & relevant { // each subset
		if m&gbk != 0 && m&shiftJIS != 0 {
			continue
		}
		l := lexer{text: hideSecondBytes(text, m), dialect: d, mode: m}
		l.text = runnablePart(l)
		byDefault := lexer{text: text[:len(l.text)], dialect: d}
		if !sameTokens(l, byDefault) && !yield(l) {
			return false
		}
	}
	return true
}

func hasOtherReading(text string, d Dialect) bool {
	for range otherReadings(text, d) {
		return true
	}
	return false
}

// relevantModes returns the settings that might matter to text.
func relevantModes(text string, d Dialect) (m mode) {
	if strings.Contains(text, `\`) {
		m |= otherBackslash
		if d == MySQL && strings.Contains(text, `"`) {
			m |= ansiQuotes
		}
		if followsHighByte(text, '\\') {
			m |= gbk | shiftJIS
		}
	}
	if d == MySQL && strings.Contains(text, "[") {
		m |= bracketQuotes
	}
	if d == MySQL && followsHighByte(text, '`') && !utf8.ValidString(text) {
		m |= gbk | shiftJIS
	}
	return m
}

func followsHighByte(s string, c byte) bool {
	for {
		i := strings.IndexByte(s, c)
		if i < 0 {
			return false
		}
		if i > 0 && s[i-1] >= utf8.RuneSelf {
			return true
		}
		s = s[i+1:]
	}
}

// hideSecondBytes replaces each backslash or backtick that is the second byte of a character with a letter. In valid
// UTF-8 it leaves the backticks, which there end ordinary names.
func hideSecondBytes(text string, m mode) string {
	if m&(gbk|shiftJIS) == 0 {
		return text
	}
	backticks := !utf8.ValidString(text)
	b := []byte(text)
	for i := 0; i+1 < len(b); i++ {
		halfWidth := m&shiftJIS != 0 && 0xA0 <= b[i] && b[i] <= 0xDF
		if b[i] <= utf8.RuneSelf || halfWidth {
			continue
		}
		i++
		if b[i] == '\\' || backticks && b[i] == '`' {
			b[i] = 0xFF
		}
	}
	return string(b)
}

// runnablePart returns as much of l's text as a server would run. An open quote or a stray backslash makes
// PostgreSQL refuse it all, while MySQL runs the statements before.
func runnablePart(l lexer) string {
	complete := 0
	for {
		t := l.next()
		switch {
		case t.kind == tokEnd:
			return l.text
		case t.kind == tokSemicolon && l.dialect == MySQL:
			complete = t.end
		case t.kind == tokUnterminated:
			return l.text[:complete]
		case t.kind == tokStray && l.text[t.start] == '\\' && l.at(t.end) != 'N': // \N is MariaDB's NULL
			return l.text[:complete]
		}
	}
}

// sameTokens reports whether two lexers split their texts in the same places.
func sameTokens(a, b lexer) bool {
	for {
		x, y := a.next(), b.next()
		if x.start != y.start || x.end != y.end {
			return false
		}
		if x.kind == tokEnd {
			return true
		}
	}
}

// addOtherReading makes s as cautious as the reading by l.
func (a *Analyzer) addOtherReading(s *Statement, l lexer) {
	r := reading{lex: l}
	a.read(&r)
	if r.Class > s.Class {
		// The word is left out, since it is part of a literal in the default reading.
		s.Class = Unsafe
		s.Cause = CauseSyntax
		s.Word = ""
	}
	if s.Class == Unsafe {
		s.Marker.addWarnings(r.Marker)
	} else {
		s.Marker.intersect(r.Marker)
	}
	s.Session = mergeSteps(s.Session, r.Session)
	s.ReadsTxState = s.ReadsTxState || r.ReadsTxState
	s.SchemaChange = max(s.SchemaChange, r.SchemaChange)
	s.Setup = nil
	s.Settings = nil
}
