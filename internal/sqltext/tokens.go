package sqltext

import "strings"

// A Token is a piece of PostgreSQL's SQL, for those who read the expressions that the server prints.
type Token struct {
	Kind TokenKind
	Text string
}

// A TokenKind says what a Token's Text is.
type TokenKind uint8

const (
	TokenOther  TokenKind = iota // as it was written; a string with escapes or dollar quotes is one
	TokenWord                    // a keyword or an unquoted name, in lower case
	TokenQuoted                  // a quoted name, without its quotes
	TokenString                  // the content of a string in plain quotes
	TokenNumber                  // without its sign
	TokenParam                   // with its dollar sign
	TokenSymbol                  // one byte of punctuation
)

// IsName reports whether t can be the name of something.
func (t Token) IsName() bool { return t.Kind == TokenWord || t.Kind == TokenQuoted }

// Tokens returns the tokens of a text, less its comments, as PostgreSQL reads it with standard_conforming_strings on. It
// reports false for an open quote or a stray character.
func (a *Analyzer) Tokens(text string) (tokens []Token, ok bool) {
	s := refScanner{Analyzer: a, reading: reading{lex: lexer{text: text, dialect: Postgres}}}
	for t := s.lex.nextCode(); t.kind != tokEnd; t = s.lex.nextCode() {
		token := Token{Text: s.lex.textOf(t)}
		switch t.kind {
		case tokStray, tokUnterminated:
			return nil, false
		case tokWord:
			token = Token{TokenWord, s.nameOf(t)}
		case tokQuoted:
			token = Token{TokenQuoted, s.nameOf(t)}
		case tokString:
			if content, isPlain := plainContent(token.Text); isPlain {
				token = Token{TokenString, content}
			}
		case tokNumber:
			token.Kind = TokenNumber
		case tokParam:
			token.Kind = TokenParam
		default:
			token.Kind = TokenSymbol
		}
		tokens = append(tokens, token)
	}
	return tokens, true
}

// plainContent reports false unless the literal is one string in plain quotes, which no other continues.
func plainContent(literal string) (string, bool) {
	if literal[0] != '\'' {
		return "", false
	}
	content := literal[1 : len(literal)-1]
	if strings.Contains(strings.ReplaceAll(content, "''", ""), "'") {
		return "", false
	}
	return strings.ReplaceAll(content, "''", "'"), true
}
