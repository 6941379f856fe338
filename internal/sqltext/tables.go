package sqltext

// A tableFinder follows a text far enough to tell where a table is named. In doubt it takes a name for a table, which
// costs only a question to the catalog.
type tableFinder struct {
	level         // inside the innermost parentheses
	outer []level // around them

	withNames []string       // that WITH has defined for this place, innermost last
	isWith    map[string]int // how often each is in withNames

	readsFunction bool // a function stands in the place of a table
}

// A level is the state of one pair of parentheses, or of the text outside all of them.
type level struct {
	selects    bool // it has had a SELECT, so FROM starts a list of tables, as it does not in EXTRACT(… FROM …)
	inFrom     bool
	wantsTable bool

	inWith    bool
	recursive bool
	wantsName bool   // of the next query of WITH
	nextName  string // of the query of WITH that is being read
	defines   string // the query of WITH that these parentheses hold
	firstName int    // the index in withNames of this level's own
}

// tableAt takes in t, which is about to join the trail, and returns the table whose name starts there.
func (s *refScanner) tableAt(t token) (Ref, bool) {
	f, l := &s.tables, &s.lex
	switch {
	case t.kind == tokOpen, l.isSymbol(t, '['):
		prev := s.trail.back(0)
		f.open(prev.kind == tokAs || l.is(prev, "materialized"))
	case t.kind == tokClose, l.isSymbol(t, ']'):
		f.close()
	case t.kind == tokSemicolon, s.isBody && l.is(t, "loop") && !f.wantsTable:
		f.dropNames()
		f.level = level{firstName: f.firstName}
	case t.kind == tokComma:
		f.wantsTable = f.inFrom
		f.wantsName = f.inWith
	case t.kind == tokWord && s.takeClauseWord(t):
	case f.wantsName:
		f.wantsName = false
		f.nextName = s.withName(t)
	case f.wantsTable && t.kind != tokSymbol && t.kind != tokDot: // MySQL has { OJ t … } and .t
		f.wantsTable = false
		return s.tableRef(t)
	}
	return Ref{}, false
}

// takeClauseWord reports whether t is a keyword that shapes a query. Only words that every server reserves end a list
// of tables, since any other may be an alias.
func (s *refScanner) takeClauseWord(t token) bool {
	f, l := &s.tables, &s.lex
	prev := s.trail.back(0)
	var buf [16]byte
	switch string(l.short(&buf, t)) {
	case "select":
		f.startQuery()
	case "values":
		if f.afterTable() || l.dialect == Postgres && l.peek().kind != tokOpen {
			return false // PostgreSQL lets a table, an alias or a column have that name
		}
		f.startQuery()
	case "perform":
		f.selects = true
		return false
	case "table":
		f.startQuery()
		f.wantsTable = true
	case "from":
		compares := l.is(prev, "distinct") && (l.is(s.trail.back(1), "is") || l.is(s.trail.back(1), "not"))
		// PL/pgSQL runs an expression as if SELECT stood before it, so RETURN n FROM t reads t.
		impliesSelect := s.isBody && len(f.outer) == 0
		if (f.selects || impliesSelect) && !compares {
			f.inFrom = true
			f.wantsTable = true
			f.inWith = false // an expression may have had WITH TIME ZONE
		}
	case "join":
		f.wantsTable = !l.is(prev, "for") || l.dialect != MySQL // USE INDEX FOR JOIN
	case "straight_join":
		if l.dialect != MySQL {
			return false
		}
		f.wantsTable = f.inFrom
	case "where", "group", "having", "order", "limit", "union", "except", "intersect":
		f.inFrom = f.inFrom && l.is(prev, "for") // USE INDEX FOR ORDER BY
		f.wantsTable = false
	case "in":
		f.wantsTable = l.dialect == SQLite && l.peek().kind != tokOpen // x IN t
	case "with":
		if f.afterTable() {
			return false // as in WITH ORDINALITY
		}
		if l.dialect == SQLite && f.wantsTable && prev.kind != tokOpen {
			return false // SQLite lets a table have that name
		}
		f.wantsTable = false
		f.inWith = !f.selects
		f.wantsName = f.inWith
	case "recursive":
		f.recursive = f.wantsName
		return f.wantsName
	case "only", "lateral":
		return l.dialect == Postgres
	case "oj":
		return l.isSymbol(prev, '{')
	default:
		return false
	}
	return true
}

// tableRef reads ahead through the name that starts with t.
func (s *refScanner) tableRef(t token) (Ref, bool) {
	l := &s.lex
	defer l.rewind(l.pos)
	ref := Ref{Kind: RefRelation}
	t = s.wholeName(t)
	local := s.withName(t)
	for parts := 1; ; parts++ {
		if !isName(t) && (t.kind != tokString || l.dialect != SQLite) { // SQLite takes a string for a name here
			return Ref{}, false
		}
		ref.Schema = ref.Name
		ref.Name = s.nameOf(t)
		t = l.nextCode()
		if parts == 3 || l.at(t.start) != '.' {
			break
		}
		l.pos = t.start + 1 // in MySQL's db.1st the dot was taken for a number's
		t = s.wholeName(l.nextCode())
	}
	if t.kind == tokOpen && l.dialect != SQLite {
		s.tables.readsFunction = true
		return Ref{}, false
	}
	return ref, ref.Schema != "" || s.tables.isWith[local] == 0
}

// wholeName returns the name that starts with t, which is the last token read. In MySQL it may start with a digit, or
// stand in double quotes.
func (s *refScanner) wholeName(t token) token {
	l := &s.lex
	switch {
	case l.dialect != MySQL:
	case t.kind == tokString && l.text[t.start] == '"':
		t.kind = tokQuoted
	case t.kind == tokNumber, t.kind == tokParam:
		t = token{tokName, t.start, skip(l.text, t.start, wordByte)}
		l.pos = t.end
	}
	return t
}

// withName returns t in the form in which the names of WITH are compared. MySQL may go by their letter case.
func (s *refScanner) withName(t token) string {
	if s.dialect == MySQL {
		return s.lex.textOf(unquote(t))
	}
	return s.nameOf(t)
}

// afterTable reports whether a list of tables is between a table and the next, where no query can start.
func (f *tableFinder) afterTable() bool { return f.inFrom && !f.wantsTable }

func (f *tableFinder) startQuery() {
	f.selects = true
	f.inFrom = false
	f.wantsTable = false
	f.inWith = false
	f.wantsName = false
}

// open enters parentheses. afterAs says that they may hold a query of WITH.
func (f *tableFinder) open(afterAs bool) {
	inner := level{inFrom: f.wantsTable, wantsTable: f.wantsTable}
	if f.inWith && afterAs {
		if f.recursive {
			f.define(f.nextName)
		} else {
			inner.defines = f.nextName // inside, the name still means the table
		}
		f.nextName = ""
	}
	inner.firstName = len(f.withNames)
	f.wantsTable = false
	f.wantsName = false
	f.outer = append(f.outer, f.level)
	f.level = inner
}

func (f *tableFinder) close() {
	last := len(f.outer) - 1
	if last < 0 {
		return
	}
	defined := f.defines
	f.dropNames()
	f.level = f.outer[last]
	f.outer = f.outer[:last]
	f.define(defined)
}

func (f *tableFinder) define(name string) {
	if name == "" {
		return
	}
	if f.isWith == nil {
		f.isWith = make(map[string]int)
	}
	f.isWith[name]++
	f.withNames = append(f.withNames, name)
}

// dropNames forgets the names that WITH has defined at this level.
func (f *tableFinder) dropNames() {
	for _, name := range f.withNames[f.firstName:] {
		f.isWith[name]--
	}
	f.withNames = f.withNames[:f.firstName]
}
