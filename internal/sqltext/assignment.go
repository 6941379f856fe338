package sqltext

import "strings"

// An Assignment is one setting that a Setup makes.
type Assignment struct {
	Name    string // in lower case, unless NameArg gives it
	NameArg int

	// The value is that of the argument ValueArg if that is not zero, and else Value. It is not known unless Known is set.
	Value    string
	ValueArg int
	Known    bool

	// Cast says that the value is cast to a type other than text on its way, which may spell it anew.
	Cast bool

	// BySet says that SET LOCAL makes it. To that, 'A, b' is one schema of a search path, and to set_config two.
	BySet bool
}

// localAssignment describes the value of a SET LOCAL that has just been read, and that began with first.
func (p *setupParser) localAssignment(first token) Assignment {
	after := lexer{text: p.text, dialect: Postgres, pos: first.end}
	switch {
	case after.nextCode() != p.tok: // a list, or a number with a sign
		return Assignment{}
	case first.kind == tokWord && !p.is(first, "default"):
		return Assignment{Value: string(appendLower(nil, p.textOf(first))), Known: len(p.textOf(first)) <= maxNameBytes}
	}
	return p.assignmentOf(first, "")
}

// maxNameBytes is the length beyond which the server cuts a word.
const maxNameBytes = 63

// assignmentOf describes a literal or a $n, given all that is written around it.
func (p *setupParser) assignmentOf(value token, written string) Assignment {
	a := Assignment{ValueArg: p.arg(value)}
	text := p.textOf(value)
	switch {
	case a.ValueArg > 0:
		a.Known = true
	case value.kind == tokNumber:
		a.Value = strings.Clone(text)
		a.Known = true
		a.Cast = true // 007 becomes 7
	case value.kind == tokString && text[0] == '\'' && !strings.ContainsAny(text[1:len(text)-1], `'\`):
		a.Value = strings.Clone(text[1 : len(text)-1])
		a.Known = true
	}
	casts := lexer{text: written, dialect: Postgres}
	for t := casts.nextCode(); t.kind != tokEnd; t = casts.nextCode() {
		switch word := strings.ToLower(casts.textOf(unquote(t))); {
		case !isName(t), word == "cast", word == "as", word == "text", word == "varchar":
		case strings.HasPrefix(word, "bool"):
			a.Known = false
		default:
			a.Cast = true
		}
	}
	return a
}
