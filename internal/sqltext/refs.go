package sqltext

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A Ref is something that a statement, a view, a row policy or a function's body uses. Its strings may be parts of
// the text.
type Ref struct {
	Kind   RefKind
	Name   string // as Fold returns it
	Schema string // empty unless the name is qualified
}

// A RefKind says what a Ref is.
type RefKind uint8

const (
	RefRelation RefKind = iota // a table or a view
	RefCall                    // a function that is not known to be built in
	RefBuiltin                 // a harmless built-in function, unless a user's has the same name
	RefRowField                // alias.name in PostgreSQL: a column, or a call of a function that takes a row
	RefAnyField                // the same, where the value before the dot need not be a row

	RefDenied  // a function that writes, varies or depends on the connection
	RefKeyword // a phrase that does, such as FOR UPDATE; or dynamic SQL
	RefClock   // the clock or the identity of the transaction
	RefSession // a setting, or the current role
	RefUnclear // text that was not understood
)

// The functions and keywords that answer by the session's role or settings, and by nothing else of the connection.
var (
	sessionNames = []string{
		"current_catalog", "current_role", "current_schema", "current_schemas", "current_setting", "current_user",
		"database", "get_current_ts_config", "getpgusername", "schema", "session_user", "system_user", "user",
	}
	privilegeFuncs = []string{
		"has_any_column_privilege", "has_column_privilege", "has_database_privilege", "has_function_privilege",
		"has_schema_privilege", "has_sequence_privilege", "has_table_privilege", "pg_has_role", "row_security_active",
	}
)

// BuiltinRef returns the Ref for a call of a function that the server says is built in.
func (a *Analyzer) BuiltinRef(name string) Ref {
	use := a.builtins.lookup(name)
	ref := Ref{Kind: RefCall, Name: name}
	switch {
	case use&denied != 0 && slices.Contains(sessionNames, name), slices.Contains(privilegeFuncs, name):
		ref.Kind = RefSession
	case use&denied != 0:
		ref.Kind = RefDenied
	case use&harmless == 0:
	case a.dialect == Postgres && (oneOf(name, clockFuncs) || namesTxState(name)):
		ref.Kind = RefClock
	default:
		ref.Kind = RefBuiltin
	}
	return ref
}

// maxPostgresName is the length in bytes to which PostgreSQL cuts a name.
const maxPostgresName = 63

// Fold returns the form in which a name from the server's catalog appears in a Ref.
func (a *Analyzer) Fold(name string) string {
	if a.dialect != Postgres {
		return strings.ToLower(name)
	}
	if len(name) <= maxPostgresName {
		return name
	}
	end := maxPostgresName
	for end > 0 && !utf8.RuneStart(name[end]) {
		end--
	}
	return name[:end]
}

// AppendRefs appends what a query uses. Aliases, columns and the names of WITH are left out, apart from fields. The
// dialect must not be Unknown.
func (a *Analyzer) AppendRefs(dst []Ref, query string) []Ref { return a.appendRefs(dst, query, false) }

// AppendBodyRefs is AppendRefs for the body of a function in SQL or PL/pgSQL.
func (a *Analyzer) AppendBodyRefs(dst []Ref, body string) []Ref { return a.appendRefs(dst, body, true) }

func (a *Analyzer) appendRefs(dst []Ref, text string, isBody bool) []Ref {
	dst = a.scanRefs(dst, lexer{text: text, dialect: a.dialect}, isBody)
	for l := range otherReadings(text, a.dialect) {
		dst = a.scanRefs(dst, l, isBody)
	}
	return dst
}

// A refScanner collects the Refs of one reading of a text.
type refScanner struct {
	*Analyzer
	reading
	tables tableFinder
	isBody bool
}

func (a *Analyzer) scanRefs(dst []Ref, l lexer, isBody bool) []Ref {
	s := refScanner{Analyzer: a, reading: reading{lex: l}, isBody: isBody}
	first := len(dst)
	for t := s.next(); t.kind != tokEnd; t = s.next() {
		if ref, ok := s.refAt(t); ok {
			dst = append(dst, ref)
		}
		if ref, ok := s.tableAt(t); ok {
			dst = append(dst, ref)
		}
		s.trail.advance(&s.lex, t)
	}
	if s.tables.readsFunction { // whose alias may stand for a single value
		for i := first; i < len(dst); i++ {
			if dst[i].Kind == RefRowField {
				dst[i].Kind = RefAnyField
			}
		}
	}
	return dst
}

// refAt returns what t, which is about to join the trail, uses other than a table.
func (s *refScanner) refAt(t token) (Ref, bool) {
	l, prev := &s.lex, s.trail.back(0)
	switch {
	case t.kind == tokStray, t.kind == tokUnterminated, t.kind == tokExecutable, t.kind == tokVariable:
		return Ref{Kind: RefUnclear}, true
	case t.kind == tokQuoted && l.dialect == Postgres && hasUnicodeEscapes(l, t):
		return Ref{Kind: RefUnclear}, true
	case t.kind == tokOpen && isName(prev):
		return s.callRef()
	case l.dialect == Postgres && t.kind == tokString && NamesClock(l.textOf(t)):
		return Ref{Kind: RefClock, Name: "'now'"}, true
	case isName(t) && s.isPragmaTable(l.textOf(unquote(t))) && l.peek().kind != tokOpen:
		return Ref{Kind: RefDenied, Name: s.nameOf(t)}, true
	case isName(t) && prev.kind == tokDot:
		return s.fieldRef(t)
	case t.kind == tokWord:
		return s.keywordRef(t)
	}
	return Ref{}, false
}

// callRef looks at the last token, a name whose opening parenthesis has just been read.
func (s *refScanner) callRef() (Ref, bool) {
	l, name := &s.lex, s.trail.back(0)
	ref := Ref{Kind: RefCall, Name: s.nameOf(name)}
	if s.trail.back(1).kind == tokDot {
		ref.Schema = s.nameOf(s.trail.back(2))
	}
	use := s.builtins.lookup(ref.Name)
	if use&denied == 0 && name.kind == tokWord && (use&keyword != 0 || s.isSyntax(&s.reading, use)) {
		return Ref{}, false
	}
	if s.cannotBeCall(&s.reading) || namesCTE(l) {
		return Ref{}, false
	}

	builtin := s.BuiltinRef(ref.Name)
	switch {
	case !s.mayBeBuiltin(name, ref) && builtin.Kind != RefDenied:
	case s.isBody && slices.Contains(bodyKeywords, ref.Name):
		ref.Kind = RefBuiltin
	default:
		ref.Kind = builtin.Kind
	}
	return ref, true
}

// mayBeBuiltin reports whether a call is spelt as one of a built-in function can be.
func (s *refScanner) mayBeBuiltin(name token, call Ref) bool {
	if s.dialect != Postgres {
		return name.kind != tokQuoted && call.Schema == ""
	}
	return call.Name == lowerASCII(call.Name) && (call.Schema == "" || call.Schema == "pg_catalog")
}

// fieldRef looks at a name that follows a dot.
func (s *refScanner) fieldRef(t token) (Ref, bool) {
	if s.lex.peek().kind == tokOpen {
		return Ref{}, false
	}
	name := s.nameOf(t)
	switch {
	case s.builtins.isAttribute(name):
		return s.BuiltinRef(strings.ToLower(name)), true
	case s.dialect != Postgres:
		return Ref{}, false
	case isName(s.trail.back(1)):
		return Ref{Kind: RefRowField, Name: name}, true
	}
	return Ref{Kind: RefAnyField, Name: name}, true
}

// keywordRef looks at an unquoted word.
func (s *refScanner) keywordRef(t token) (Ref, bool) {
	l := &s.lex
	word := l.textOf(t)
	if s.isBody && (l.is(t, "execute") || usesCursor(l, t, s.trail.back(0))) {
		return Ref{Kind: RefKeyword, Name: strings.ToUpper(word)}, true
	}
	if l.dialect == Postgres && oneOf(word, clockWords) {
		return Ref{Kind: RefClock, Name: strings.ToLower(word)}, true
	}
	if l.dialect != Postgres && oneOf(word, clockKeywords) && l.peek().kind != tokOpen {
		return Ref{Kind: RefBuiltin, Name: strings.ToLower(word)}, true
	}
	if !mayMatter(word) {
		return Ref{}, false
	}
	s.Cause = CauseNone
	s.keyword(&s.reading, t, false)
	switch {
	case s.Cause == CauseNone:
		return Ref{}, false
	case oneOf(s.Word, sessionNames):
		return Ref{Kind: RefSession, Name: strings.ToLower(s.Word)}, true
	}
	return Ref{Kind: RefKeyword, Name: s.Word}, true
}

// nameOf returns the name that t spells.
func (s *refScanner) nameOf(t token) string {
	name := s.lex.textOf(t)
	switch {
	case t.kind == tokQuoted, t.kind == tokString && len(name) > 1:
		closer := name[len(name)-1:]
		name = name[1 : len(name)-1]
		if strings.Contains(name, closer) {
			name = strings.ReplaceAll(name, closer+closer, closer)
		}
	case s.dialect == Postgres:
		name = lowerASCII(name)
	}
	return s.Fold(name)
}

// lowerASCII allocates only if s has a capital.
func lowerASCII(s string) string {
	for i := range len(s) {
		if lower(s[i]) != s[i] {
			return string(appendLower(nil, s))
		}
	}
	return s
}
