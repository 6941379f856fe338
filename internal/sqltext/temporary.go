package sqltext

import "strings"

// This file finds the statements that make or remove temporary objects. One may hide a table of the same name.

// create reads as much of a CREATE statement as tells whether it leaves a temporary object.
func (p *sessionParser) create() {
	p.advance()
	if p.take("or") {
		p.take("replace")
	}
	p.take("global", "local")
	temporary := p.take("temp", "temporary")
	p.take("recursive", "virtual", "unlogged")
	kind := p.objectKind()
	if kind == "" {
		// This takes no further word, since definition has to see whether it is a routine.
		if temporary || p.sees("function", "procedure", "type", "domain", "aggregate", "trigger") && p.isTempSchema(p.peek()) {
			p.add(SessionCreateTemp, "")
		}
		return
	}
	if p.take("if") {
		p.take("not")
		p.take("exists")
	}
	name, inTempSchema := p.objectName(kind)
	if !temporary && !inTempSchema {
		return
	}
	if !p.skipAndFindOnCommitDrop() {
		p.add(SessionCreateTemp, name)
	}
}

// skipAndFindOnCommitDrop reads to the end of the statement.
func (p *sessionParser) skipAndFindOnCommitDrop() (found bool) {
	for !p.atEnd() {
		if !p.take("on") {
			p.skip()
		} else if p.take("commit") && p.take("drop") {
			found = p.analyzer.mayBe(Postgres)
		}
	}
	return found
}

// into reads what follows the INTO of a query, which on PostgreSQL creates a table.
func (p *sessionParser) into() {
	p.take("global", "local")
	temporary := p.take("temp", "temporary")
	p.take("table")
	if temporary || p.isTempSchema(p.tok) {
		name, _ := p.objectName("table")
		p.add(SessionCreateTemp, name)
	}
}

// drop reads what follows DROP. Even a plain name may mean a temporary object, since the server looks among those first.
func (p *sessionParser) drop() {
	temporary := p.take("temporary")
	kind := p.objectKind()
	if kind == "" {
		if temporary {
			p.add(SessionDropTemp, "")
		}
		return
	}
	if p.take("if") {
		p.take("exists")
	}
	for {
		name, inTempSchema := p.objectName(kind)
		if temporary || inTempSchema {
			p.add(SessionDropTemp, name)
		}
		if name != "" && !p.conditional {
			p.add(SessionDrop, name)
		}
		if !p.takeKind(tokComma) {
			return
		}
	}
}

// objectKind takes the word for an object whose name is followed, and returns "" for any other.
func (p *sessionParser) objectKind() string {
	for _, kind := range [...]string{"table", "view", "sequence"} {
		if p.take(kind) {
			return kind
		}
	}
	return ""
}

// objectName takes a name, and returns a text that is equal for two names only if they mean the same object. That has
// the kind in it, and not the schema of temporary objects. It is empty if the name was not understood.
func (p *sessionParser) objectName(kind string) (name string, inTempSchema bool) {
	var parts []string
	for {
		if !isName(p.tok) {
			return "", inTempSchema
		}
		part := p.tok
		p.advance()
		qualifies := p.takeKind(tokDot)
		if qualifies && p.isTempSchema(part) {
			inTempSchema = true
			parts = nil // a database's name may have come before
			continue
		}
		parts = append(parts, p.spelling(part))
		if !qualifies {
			break
		}
	}
	if p.tok.kind == tokSymbol || p.sees("uescape") { // as in U&"name"
		return "", inTempSchema
	}
	return kind + " " + strings.Join(parts, "."), inTempSchema
}

// spelling returns one part of a name in the form by which the server compares it. Where that is not known, it returns
// the part as it was written.
func (p *sessionParser) spelling(t token) string {
	written := p.textOf(t)
	bare := p.textOf(unquote(t))
	lowered := plainSetting(bare)
	dialect := p.analyzer.dialect
	switch {
	case lowered == "" || strings.Contains(bare, "."):
		return written
	case dialect == SQLite, dialect == Postgres && t.kind != tokQuoted:
		return lowered
	case dialect == Postgres, dialect == MySQL:
		return bare
	}
	return written
}

func (p *sessionParser) isTempSchema(t token) bool {
	if !isName(t) {
		return false
	}
	name := p.textOf(unquote(t))
	if p.analyzer.mayBe(Postgres) && equalFold(name, "pg_temp") {
		return true
	}
	// Elsewhere than in SQLite that is a schema like any other, whose tables hide none.
	return p.analyzer.dialect == SQLite && equalFold(name, "temp")
}
