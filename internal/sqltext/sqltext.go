// Package sqltext answers what can be known about an SQL text without a server: whether it only reads, what
// its marker comment asks for, which other texts mean the same, which names it uses, and how to show it without its
// data.
//
// It lexes and does not parse. Whatever it cannot be sure of gets the more cautious answer. Every function
// takes time linear in the text, and none recurses.
package sqltext

import "fmt"

// A Dialect selects the lexical rules and the built-in functions.
type Dialect uint8

const (
	// Unknown reads a text as each of the other dialects would, and believes the most cautious reading.
	Unknown Dialect = iota
	Postgres
	MySQL
	SQLite
)

// dialects are the readings of a text whose dialect is Unknown.
var dialects = [...]Dialect{Postgres, MySQL, SQLite}

// A Class says whether a statement may be shared. A greater Class is more cautious.
type Class uint8

const (
	Read   Class = iota // only reads
	Opaque              // a query that calls a function of which nothing is known
	Unsafe              // writes, locks, depends on its connection, or was not understood
)

// A Cause says why a statement is not a Read.
type Cause uint8

const (
	CauseNone        Cause = iota
	CauseNotQuery          // a write, with or without WITH; DDL; SET; an empty text
	CauseSyntax            // an open quote, a stray character, a MySQL variable or executable comment
	CauseMultiple          // a query with another statement after it
	CauseKeyword           // a query with FOR UPDATE, INTO or the like
	CauseDeniedFunc        // a query that calls a function known to be unfit for sharing
	CauseUnknownFunc       // the only cause of Opaque
)

// A Statement is what Analyze found.
type Statement struct {
	Class Class
	Cause Cause

	// Word is the function, keyword or symbol behind Cause, as a constant or a substring of the text. It is
	// empty if there is none, or if it might be part of a literal or a comment.
	Word string

	Marker Marker

	// Session lists, in order, what the statements of the text do to their connection.
	Session []SessionStep

	// Name is the query's name in a leading comment of sqlc's, "-- name: GetUser :one". It shares no memory with
	// the text.
	Name string

	// Setup is not nil if the dialect is Postgres and the whole text sets up a transaction.
	Setup *Setup

	// ReadsTxState reports that the dialect is Postgres and the query reads the clock or the identity of its
	// transaction.
	ReadsTxState bool

	// Settings is not nil if the query is Unsafe only because it calls current_setting with these names, which are
	// in lower case.
	Settings []string

	SchemaChange SchemaChange

	// Hidden is zero unless a Verdict has made the Statement.
	Hidden Hidden
}

// An Analyzer reads the texts of one database. It is immutable, and so safe for concurrent use.
type Analyzer struct {
	dialect  Dialect
	builtins *builtins
	readOnly userFuncs
}

// NewAnalyzer returns an Analyzer that takes calls of readOnlyFuncs for harmless, unless they are denied.
// An entry "name" covers only unqualified calls, and "schema.name" only calls qualified by that schema: the
// same name in another schema is another function.
func NewAnalyzer(d Dialect, readOnlyFuncs []string) (*Analyzer, error) {
	if d > SQLite {
		return nil, fmt.Errorf("no such dialect: %d", d)
	}
	readOnly, err := parseUserFuncs(readOnlyFuncs)
	if err != nil {
		return nil, err
	}
	return &Analyzer{dialect: d, builtins: builtinsOf(d), readOnly: readOnly}, nil
}

// Dialect returns the dialect that a was made for.
func (a *Analyzer) Dialect() Dialect { return a.dialect }

func (a *Analyzer) mayBe(d Dialect) bool { return a.dialect == d || a.dialect == Unknown }

// firstReading is the dialect by which a text is lexed where one reading will do.
func (a *Analyzer) firstReading() Dialect { return max(a.dialect, Postgres) }

// Analyze classifies text and finds its marker. For an ordinary read or write it allocates only Name and the tags.
func (a *Analyzer) Analyze(text string) Statement {
	r := reading{lex: lexer{text: text, dialect: a.firstReading()}}
	a.read(&r)
	if a.dialect == Unknown && r.lex.forked {
		r.Statement = a.reconcile(&r)
	}
	if a.dialect == Postgres && (r.Cause == CauseDeniedFunc || r.Cause == CauseMultiple || r.Cause == CauseNotQuery) {
		r.Setup = parseSetup(text)
	}
	if a.dialect == Postgres && r.Cause == CauseDeniedFunc && equalFold(r.Word, "current_setting") {
		if ifSet := a.readAllowingSettings(text); ifSet.Class != Unsafe {
			r.Settings = ifSet.Settings
		}
	}
	for l := range otherReadings(text, a.dialect) {
		a.addOtherReading(&r.Statement, l)
	}
	r.Name = queryName(text, a.firstReading())
	return r.Statement
}

// readAllowingSettings reads a text of PostgreSQL's with current_setting('x') taken for harmless.
func (a *Analyzer) readAllowingSettings(text string) Statement {
	r := reading{lex: lexer{text: text, dialect: Postgres}, allowsSettings: true}
	a.read(&r)
	r.Name = queryName(text, Postgres)
	if r.Marker.Global {
		r.Marker.Global = false
		r.Hidden.NotGlobal = "current_setting"
	}
	return r.Statement
}

// reconcile reads a text the other two ways, given its PostgreSQL reading, and merges the three.
func (a *Analyzer) reconcile(pg *reading) Statement {
	text := pg.lex.text
	my := reading{lex: lexer{text: text, dialect: MySQL}}
	lite := reading{lex: lexer{text: text, dialect: SQLite}}
	a.read(&my)
	a.read(&lite)
	all := [...]*reading{pg, &my, &lite}

	worst := pg
	var query, lexed bool
	for _, r := range all {
		if causeRank[r.Cause] > causeRank[worst.Cause] {
			worst = r
		}
		query = query || r.Cause != CauseNotQuery
		lexed = lexed || !r.lex.unterminated
	}
	s := worst.Statement

	if s.Cause == CauseNotQuery && query {
		// Callers keep quiet about writes, but this may be a query that only lacks its dialect.
		s.Cause = CauseSyntax
		s.Word = ""
	} else if w := worst.wordAt; w.end > 0 {
		if m := newMask(text, Unknown); m.over(w) != visible {
			s.Word = ""
		}
	}

	first := true
	var warned Marker
	for _, r := range all {
		switch {
		case lexed && r.lex.unterminated:
			warned.addWarnings(r.Marker)
		case first:
			s.Marker = r.Marker
			s.Session = r.Session
			first = false
		default:
			s.Marker.intersect(r.Marker)
			s.Session = mergeSteps(s.Session, r.Session)
		}
	}
	s.Marker.addWarnings(warned)
	return s
}
