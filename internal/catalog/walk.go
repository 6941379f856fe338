package catalog

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A walk follows the names of one text through the entries. The catalog's lock is held.
type walk struct {
	catalog *Catalog
	now     time.Duration
	visited map[visit]bool

	standing  Standing
	wanted    []key
	unasked   bool // some name is unknown, and the catalog cannot be asked
	changedAt clock.Instant

	worst       obstacle
	clockBehind string
	notGlobal   string
}

// within is the way by which a walk has come to a use.
type within struct {
	function string // the outermost one in whose body it stands
	calledIn string // the place of the call of that
	vouched  bool   // some function on the way is in ReadOnlyFuncs
}

type visit struct {
	key
	inFunction, vouched bool
}

// An obstacle is what keeps a statement from being a Read.
type obstacle struct {
	class      sqltext.Class
	cause      sqltext.Cause
	word       string
	behind     string
	unreadable bool
}

func (w *walk) follow(u use, in within) {
	inText := u.place == ""
	switch u.Kind {
	case sqltext.RefRelation:
		w.relation(u, in)
	case sqltext.RefCall:
		w.call(u, in)
	case sqltext.RefBuiltin:
		w.callIfUsers(u, in, takesOther)
	case sqltext.RefAnyField:
		w.callIfUsers(u, in, takesOneValue)
	case sqltext.RefRowField:
		w.callIfUsers(u, in, takesOneRow)
	case sqltext.RefClock:
		w.clockBehind = cmp.Or(w.clockBehind, u.place)
		w.callIfUsers(u, in, takesOther)
	case sqltext.RefSession:
		if inText && u.Name != "current_setting" {
			w.call(u, in) // such as has_table_privilege, which needs the user's word there
		} else {
			w.ruleOutGlobal(u.Name, u.place)
			w.callIfUsers(u, in, takesOther)
		}
	case sqltext.RefDenied:
		w.blame(obstacle{class: sqltext.Unsafe, cause: sqltext.CauseDeniedFunc, word: u.Name, behind: u.place}, in)
	case sqltext.RefKeyword:
		w.blame(obstacle{class: sqltext.Unsafe, cause: sqltext.CauseKeyword, word: u.Name, behind: u.place}, in)
	case sqltext.RefUnclear:
		w.blame(obstacle{class: sqltext.Unsafe, cause: sqltext.CauseSyntax, behind: u.place}, in)
	}
}

func (w *walk) relation(u use, in within) {
	c := w.catalog
	if c.server.isSystemSchema(u.Schema) {
		w.ruleOutGlobal("the schema "+u.Schema, u.place) // its rows depend on the role's rights
		return
	}
	k := key{name: u.Name}
	if uses := c.ownViews[u.Name]; uses != nil && w.firstVisit(key{name: "temporary " + u.Name}, in) {
		w.followAll(uses, in)
	}
	f := w.lookUp(k)
	if f == nil {
		return
	}
	// MySQL does not list what the role has no right to, though a view may use it.
	hidden := !f.exists && u.place != "" && u.Schema != "" && c.analyzer.Dialect() == sqltext.MySQL
	switch {
	case f.unreadable || hidden:
		w.ruleOutGlobal("the view "+u.Name+", whose text cannot be read", u.place)
		if !w.listed(u) {
			w.blame(obstacle{class: sqltext.Opaque, cause: sqltext.CauseUnknownFunc, word: u.Name, behind: u.place, unreadable: true}, in)
		}
	case !f.exists && !isASCII(u.Name) && c.analyzer.Dialect() != sqltext.SQLite:
		// The connection's encoding may not be UTF-8, in which the name was looked for.
		w.blame(obstacle{class: sqltext.Unsafe, cause: sqltext.CauseSyntax, behind: u.place}, in)
	case f.byRole != "":
		w.ruleOutGlobal(f.byRole, "table "+u.Name)
	case f.ambiguous && u.Schema == "" && (u.place == "" || in.function != ""):
		w.ruleOutGlobal("the session's choice among the schemas that have a "+u.Name, u.place)
	}
	if len(f.uses) > 0 && w.firstVisit(k, in) {
		w.followAll(f.uses, in)
	}
}

// callIfUsers follows what is a call only if some user's function of at least the given arity has its name.
func (w *walk) callIfUsers(u use, in within, least arity) {
	if w.catalog.analyzer.Dialect() != sqltext.Postgres || u.Schema == "pg_catalog" {
		return
	}
	if list := w.lookUp(allFunctions); list != nil {
		if has, found := list.functions[u.Name]; found && has >= least {
			w.call(u, in)
		}
	}
}

func (w *walk) call(u use, in within) {
	k := key{isFunction: true, name: u.Name}
	f := &facts{} // only PostgreSQL vouches for a function
	if w.catalog.analyzer.Dialect() == sqltext.Postgres {
		f = w.lookUp(k)
		if f == nil {
			return
		}
	}
	if u.Kind != sqltext.RefCall && u.Kind != sqltext.RefSession && !f.exists {
		return // it was dropped after the list was made
	}
	if !f.exists || f.usersOwn {
		w.ruleOutGlobal("the function "+u.Name, u.place)
	}
	if u.onPath {
		u.Schema = cmp.Or(u.Schema, f.onlySchema)
	}
	if w.listed(u) {
		in.vouched = true
	}
	if !f.exists || f.mayChange {
		w.blame(obstacle{class: sqltext.Opaque, cause: sqltext.CauseUnknownFunc, word: spelling(u), behind: u.place}, in)
	}
	if in.function == "" {
		in.function = spelling(u)
		in.calledIn = u.place
	}
	if len(f.uses) > 0 && w.firstVisit(k, in) {
		w.followAll(f.uses, in)
	}
}

func (w *walk) followAll(uses []use, in within) {
	for _, u := range uses {
		w.follow(u, in)
	}
}

func (w *walk) listed(u use) bool {
	a := w.catalog.analyzer
	return a.Lists(u.Schema, u.Name) || u.onPath && a.Lists("", u.Name)
}

// spelling returns the entry of ReadOnlyFuncs that would cover a call.
func spelling(u use) string {
	if u.Schema == "" || u.onPath {
		return u.Name
	}
	return u.Schema + "." + u.Name
}

func (w *walk) firstVisit(k key, in within) bool {
	v := visit{k, in.function != "", in.vouched}
	if w.visited[v] {
		return false
	}
	if w.visited == nil {
		w.visited = make(map[visit]bool)
	}
	w.visited[v] = true
	return true
}

// lookUp returns the facts for k, however old, and notes what they do to the walk's standing.
func (w *walk) lookUp(k key) *facts {
	c := w.catalog
	if !utf8.ValidString(k.name) {
		return &facts{}
	}
	e := c.entries[k]
	standing := Unknown
	if e != nil {
		standing = e.standing(w.now, c.generation)
		w.changedAt = max(w.changedAt, e.changedAt)
		if w.now-time.Duration(e.usedAt.Load()) > period {
			e.usedAt.Store(int64(w.now))
		}
	}
	if standing != Current && c.refusedLocked() {
		w.unasked = true
		standing = Current
		if w.now >= c.retryAt {
			standing = RenewNow
		}
	}
	if standing != Current {
		w.wanted = append(w.wanted, k)
	}
	w.standing = max(w.standing, standing)
	if e == nil {
		w.changedAt = max(w.changedAt, c.floor)
		return nil
	}
	return &e.facts
}

func (e *entry) standing(now time.Duration, generation int) Standing {
	switch age := now - e.askedAt; {
	case e.generation != generation:
		return Outdated
	case age >= trustFor:
		return Expired
	case age >= renewAfter:
		return RenewNow
	}
	return Current
}

// blame keeps the worst obstacle. One in a function's body only makes that function unknown, so that the user can
// vouch for it.
func (w *walk) blame(o obstacle, in within) {
	if in.vouched {
		return
	}
	if in.function != "" {
		o = obstacle{class: sqltext.Opaque, cause: sqltext.CauseUnknownFunc, word: in.function, behind: in.calledIn}
	}
	if o.class > w.worst.class {
		w.worst = o
	}
}

func (w *walk) ruleOutGlobal(what, place string) {
	switch {
	case w.notGlobal != "":
	case place == "":
		w.notGlobal = what
	default:
		w.notGlobal = what + " in " + place
	}
}

// verdictOn returns t's Statement with what the walk has found.
func (w *walk) verdictOn(t *sqltext.Text) sqltext.Statement {
	s, o := t.Statement, w.worst
	s.Hidden.ChangedAt = int64(w.changedAt)
	switch {
	case o.class == t.Class && o.behind == "" && !o.unreadable && strings.EqualFold(o.word, t.Word):
		// The text has said as much, in the user's own spelling.
	case o.class > sqltext.Read, !w.unasked && w.catalog.analyzer.Dialect() == sqltext.Postgres:
		s.Class = o.class
		s.Cause = o.cause
		s.Word = strings.Clone(o.word)
		s.Hidden.Behind = o.behind
		s.Hidden.Unreadable = o.unreadable
	}
	if !s.ReadsTxState && w.clockBehind != "" {
		s.ReadsTxState = true
		s.Hidden.ClockBehind = w.clockBehind
	}
	if w.unasked && w.catalog.analyzer.Dialect() != sqltext.SQLite {
		w.ruleOutGlobal("what the catalog would not tell", "")
	}
	if s.Marker.Global && w.notGlobal != "" {
		s.Marker.Global = false
		s.Hidden.NotGlobal = strings.Clone(w.notGlobal)
	}
	return s
}

func isASCII(s string) bool {
	return !slices.ContainsFunc([]byte(s), func(c byte) bool { return c >= utf8.RuneSelf })
}
