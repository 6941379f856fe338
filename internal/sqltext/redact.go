package sqltext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxRedacted = 1024 // bytes, the ellipsis included
	maxListed   = 3    // values or rows in a list that is not folded
	ellipsis    = "..."
)

// Redact returns text in a form that is fit for logs and metrics: valid UTF-8 on one line of at most 1 KiB,
// with ? for each literal and no comments. A long list of values, or of rows of them, is cut to its first.
// If the dialect is Unknown, it hides whatever any dialect takes for a literal or a comment.
func (a *Analyzer) Redact(text string) string {
	// Any dialect will do to split the text, since the mask decides what is shown.
	l := lexer{text: text, dialect: a.firstReading()}
	m := newMask(text, a.dialect)
	w := redactor{out: make([]byte, 0, min(len(text), maxRedacted))}

	var prev token // the last one that is not a comment
	hidden := false
	for t := l.next(); t.kind != tokEnd && len(w.out) <= 2*maxRedacted; t = l.next() {
		c := m.over(t)
		if c == inComment || t.kind == tokComment || t.kind == tokHint || t.kind == tokStray {
			continue
		}
		spaced := t.start > prev.end
		switch {
		case c == visible && t.kind == tokSemicolon && l.peek().kind == tokEnd:
		case c == visible:
			w.write(t.kind, text[t.start:min(t.end, t.start+2*maxRedacted)], spaced)
		case !hidden: // one ? for a literal that only another reading sees as one token
			w.write(tokParam, "?", spaced)
		}
		prev = t
		hidden = c == inLiteral
	}
	return clip(strings.Map(printable, string(w.out)))
}

// printable keeps a quoted name from breaking a log line. Invalid bytes reach it as U+FFFD and stay so.
func printable(r rune) rune {
	if unicode.IsControl(r) || unicode.IsSpace(r) {
		return ' '
	}
	return r
}

func clip(s string) string {
	if len(s) <= maxRedacted {
		return s
	}
	n := maxRedacted - len(ellipsis)
	for !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + ellipsis
}

// A redactor joins tokens and folds lists as they grow, so that what follows a long list is still shown.
type redactor struct {
	out    []byte
	last   kind
	values list // ?, ?, ?
	rows   list // (?), (?), (?)
	inRow  bool // only values and commas since the last opening parenthesis
}

// A list is a run of like items with commas between them.
type list struct {
	items    int
	firstEnd int // in the output
}

func (w *redactor) write(k kind, s string, spaced bool) {
	if len(w.out) > 0 && (w.last == tokComma || spaced && w.last != tokOpen && k != tokComma && k != tokClose) {
		w.out = append(w.out, ' ')
	}
	w.out = append(w.out, s...)

	switch {
	case k == tokComma, s == "-" && (w.last == tokComma || w.last == tokOpen):
		// A sign belongs to its value.
	case k == tokParam:
		w.out = w.values.add(w.out)
		if !w.inRow {
			w.rows = list{}
		}
	case k == tokOpen:
		if w.last != tokComma || w.inRow {
			w.rows = list{}
		}
		w.values = list{}
		w.inRow = true
	case k == tokClose && w.inRow:
		w.out = w.rows.add(w.out)
		w.values = list{}
		w.inRow = false
	default:
		w.values = list{}
		w.rows = list{}
		w.inRow = false
	}
	w.last = k
}

// add counts the item that out ends with.
func (l *list) add(out []byte) []byte {
	l.items++
	if l.items == 1 {
		l.firstEnd = len(out)
	} else if l.items > maxListed {
		out = append(out[:l.firstEnd], ", "+ellipsis...)
	}
	return out
}
