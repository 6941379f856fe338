package sqltext

import (
	"slices"
	"strings"
)

// A parser reads the few statements whose grammar matters: those that change a session or set up a transaction.
type parser struct {
	lexer
	tok token // the next one to be taken
}

func newParser(text string, d Dialect) parser { return parserOf(&lexer{text: text, dialect: d}) }

// parserOf returns a parser that reads l's text from its start, by the same rules.
func parserOf(l *lexer) parser {
	p := parser{lexer: lexer{text: l.text, dialect: l.dialect, mode: l.mode}}
	p.advance()
	return p
}

func (p *parser) advance() {
	p.tok = p.nextCode()
	if p.tok.kind == tokString && p.text[p.tok.start] == '"' {
		p.tok.kind = tokQuoted // as under MySQL's ANSI_QUOTES
	}
}

func (p *parser) atEnd() bool { return p.tok.kind == tokEnd || p.tok.kind == tokSemicolon }

// sees reports whether the next token is one of the keywords.
func (p *parser) sees(keywords ...string) bool { return p.isAny(p.tok, keywords...) }

func (p *parser) takeIf(ok bool) bool {
	if ok {
		p.advance()
	}
	return ok
}

// take takes one of the keywords, unless it only starts a longer name, as in SET role.id = 1.
func (p *parser) take(keywords ...string) bool {
	return p.takeIf(p.sees(keywords...) && p.peek().kind != tokDot)
}

func (p *parser) takeKind(k kind) bool { return p.takeIf(p.tok.kind == k) }

func (p *parser) takeSymbol(c byte) bool { return p.takeIf(p.isSymbol(p.tok, c)) }

// name takes a name of any number of parts. It returns that as plainSetting does.
func (p *parser) name() string {
	var name []byte
	for isName(p.tok) {
		name = append(name, p.textOf(unquote(p.tok))...)
		p.advance()
		if !p.takeKind(tokDot) {
			break
		}
		name = append(name, '.')
	}
	return plainSetting(string(name))
}

// plainSetting returns a copy of s in lower case, or nothing unless s is made of words and dots.
func plainSetting(s string) string {
	for i := range len(s) {
		if byteClass[s[i]]&wordByte == 0 && s[i] != '.' {
			return ""
		}
	}
	return string(appendLower(nil, s))
}

// setting takes the name that follows SET or RESET, and gives PostgreSQL's phrases the names of their settings.
func (p *parser) setting() string {
	switch {
	case p.take("time"):
		p.take("zone")
		return "timezone"
	case p.take("schema"):
		return "search_path"
	case p.take("names"):
		return "client_encoding"
	case p.take("session"), p.sees("authorization"):
		if p.take("authorization") {
			return "session_authorization"
		}
	}
	return p.name()
}

// content returns a word, a number, or what is between the quotes of a string, as plainSetting does.
func (p *parser) content(t token) string {
	s := p.textOf(t)
	if t.kind == tokString && s[0] == '$' {
		tag := strings.IndexByte(s[1:], '$') + 2
		s = s[tag : len(s)-tag]
	} else if t.kind == tokString {
		s = s[strings.IndexByte(s, '\'')+1 : len(s)-1]
	}
	return plainSetting(s)
}

// isTrue reports whether t is a literal that every server takes for true.
func (p *parser) isTrue(t token) bool {
	return slices.Contains([]string{"true", "t", "on", "yes", "y", "1"}, p.content(t))
}

// operand takes a literal or a $n, with any parentheses and casts around it, and returns its token.
func (p *parser) operand() (t token, ok bool) {
	var casts []bool // for each open parenthesis, whether it is that of a CAST
	for cast := p.take("cast"); cast || p.tok.kind == tokOpen; cast = p.take("cast") {
		if !p.takeKind(tokOpen) {
			return t, false
		}
		casts = append(casts, cast)
	}
	t = p.tok
	ok = p.takeKind(tokString) || p.takeKind(tokNumber) || p.takeIf(p.arg(t) > 0) || p.take("true", "false", "null")
	for ok {
		if p.takeSymbol(':') {
			ok = p.takeSymbol(':') && p.plainType()
		} else if last := len(casts) - 1; last >= 0 {
			ok = (!casts[last] || p.take("as") && p.plainType()) && p.takeKind(tokClose)
			casts = casts[:last]
		} else {
			break
		}
	}
	return t, ok
}

// arg returns the n of $n, or else 0.
func (p *parser) arg(t token) int {
	if t.kind != tokParam {
		return 0
	}
	return argNumber(p.text[t.start+1 : t.end])
}

// plainType takes a type whose cast runs none of the user's code, reads no clock and cuts nothing off.
func (p *parser) plainType() bool {
	if p.take("character") {
		return p.take("varying")
	}
	switch strings.TrimPrefix(p.name(), "pg_catalog.") {
	case "text", "varchar", "bool", "boolean", "uuid", "json", "jsonb", "numeric",
		"int", "integer", "smallint", "bigint", "int2", "int4", "int8":
		return true
	}
	return false
}
