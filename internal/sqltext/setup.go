package sqltext

import "strings"

// A Setup describes a text of nothing but SET LOCAL statements and SELECTs of set_config(name, value, true). What
// those set ends with their transaction. Arguments are numbered from 1, as in $1.
type Setup struct {
	LocalArgs []int // the text is setup only if each of these is true
	NameArgs  []int // and each of these satisfies SetupName
	NumArgs   int   // the highest $n
	Selects   bool  // it has a SELECT, and so returns a row

	Names []string // of the settings that the text itself names, in lower case

	Assignments []Assignment // in order
}

// SetupName reports whether a transaction's setup may give a value to the setting.
func SetupName(name string) bool {
	switch plainSetting(name) {
	case "", "transaction", "transaction_isolation", "transaction_read_only", "transaction_deferrable":
		return false
	case "seed": // outlasts the transaction
		return false
	case "standard_conforming_strings", "client_encoding": // change how the next statements are lexed
		return false
	}
	return true
}

type setupParser struct {
	parser
	Setup
}

// parseSetup returns nil unless all of text is understood.
func parseSetup(text string) *Setup {
	p := setupParser{parser: newParser(text, Postgres)}
	found := false
	for p.tok.kind != tokEnd {
		if p.takeKind(tokSemicolon) {
			continue
		}
		if p.take("select") {
			found = p.selectList()
		} else {
			found = p.take("set") && p.take("local") && p.setLocal()
		}
		if !found || !p.atEnd() {
			return nil
		}
	}
	if !found || strings.IndexByte(text, 0) >= 0 {
		return nil
	}
	setup := p.Setup
	return &setup
}

func (p *setupParser) setLocal() bool {
	phrase := p.sees("role", "time", "schema", "session")
	name := p.setting()
	p.Names = append(p.Names, name)
	if !SetupName(name) || !p.take("to") && !p.takeSymbol('=') && !phrase {
		return false
	}
	first := p.tok
	ok := p.localValue()
	a := p.localAssignment(first)
	a.Name = name
	a.BySet = true
	p.Assignments = append(p.Assignments, a)
	return ok
}

func (p *setupParser) localValue() bool {
	for {
		if p.take("interval") && !p.atEnd() { // a time zone
			ok := p.takeKind(tokString)
			p.take("hour")
			return ok && (!p.take("to") || p.take("minute"))
		}
		p.takeIf(p.isSymbol(p.tok, '-') || p.isSymbol(p.tok, '+'))
		if !p.takeIf(isName(p.tok) || p.tok.kind == tokString || p.tok.kind == tokNumber || p.noteArg(p.tok) > 0) {
			return false
		}
		if !p.takeKind(tokComma) {
			return true
		}
	}
}

func (p *setupParser) selectList() bool {
	p.Selects = true
	for p.setConfig() {
		wantsAlias := p.take("as")
		hasAlias := p.takeIf(isName(p.tok))
		if wantsAlias && !hasAlias {
			return false
		}
		if !p.takeKind(tokComma) {
			return true
		}
	}
	return false
}

func (p *setupParser) setConfig() bool {
	if p.takeIf(spells(&p.lexer, p.tok, "pg_catalog")) && !p.takeKind(tokDot) {
		return false
	}
	if !p.takeIf(spells(&p.lexer, p.tok, "set_config")) || !p.takeKind(tokOpen) {
		return false
	}
	var args [3]token
	var written [3]string
	for i, end := range [...]kind{tokComma, tokComma, tokClose} {
		var ok bool
		start := p.tok.start
		args[i], ok = p.operand()
		written[i] = p.text[start:p.tok.start]
		if !ok || !p.takeKind(end) {
			return false
		}
	}
	name, value, local := args[0], args[1], args[2]
	a := p.assignmentOf(value, written[1])
	a.NameArg = p.noteArg(name)
	switch {
	case a.NameArg > 0:
		p.NameArgs = append(p.NameArgs, a.NameArg)
	case name.kind == tokString && SetupName(p.content(name)):
		a.Name = p.content(name)
		p.Names = append(p.Names, a.Name)
	default:
		return false
	}
	p.Assignments = append(p.Assignments, a)
	p.noteArg(value)
	if n := p.noteArg(local); n > 0 {
		p.LocalArgs = append(p.LocalArgs, n)
		return true
	}
	return p.isTrue(local)
}

func (p *setupParser) noteArg(t token) int {
	n := p.arg(t)
	p.NumArgs = max(p.NumArgs, n)
	return n
}
