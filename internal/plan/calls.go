package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// lookUp returns the functions that have one of the names.
type lookUp func(names []string) ([]function, error)

// maxCallDepth bounds the questions about one statement.
const maxCallDepth = 8

// A place is where a text stands.
type place struct {
	owner string // such as "the view jobs", or empty for the statement itself

	// unplanned says that tables which are read here need not be in the plan.
	unplanned bool

	// immutable is the function under which the text stands, if the server may replace that with its result.
	immutable string
}

// A call is a name that may be a function's. Every function of that name is judged, whatever its schema and arguments.
type call struct {
	name string
	kind sqltext.RefKind
	at   place
}

// A callChecker refuses a statement whose result may change though no row of its plan's tables does.
type callChecker struct {
	texts
	lookUp    lookUp
	functions map[string][]function // by name; a name that has been looked up has an entry
	inPlan    map[string]bool       // the names that the plan calls
	seen      map[call]bool
	waiting   []call
}

// readTexts follows a statement into all that it calls.
func readTexts(sql string, t *tree, f *facts, lookUp lookUp) (*texts, error) {
	c := &callChecker{lookUp: lookUp, functions: map[string][]function{}, inPlan: map[string]bool{}, seen: map[call]bool{}}
	c.names = make(map[string]bool)
	c.types = make(map[string]bool)
	c.beforeParens = make(map[string]bool)
	for _, d := range slices.Concat([]definition{{Text: sql}}, f.Definitions) {
		if err := c.read(d.Text, place{owner: d.Owner}, analyzer().AppendRefs); err != nil {
			return nil, err
		}
	}
	c.readPlan(t)
	for range maxCallDepth {
		c.addImplied(f.Implied)
		if len(c.waiting) == 0 {
			return &c.texts, nil
		}
		if err := c.checkWaiting(); err != nil {
			return nil, err
		}
	}
	return nil, refuse("its functions call each other more than %d deep", maxCallDepth)
}

func (c *callChecker) read(text string, at place, appendRefs func([]sqltext.Ref, string) []sqltext.Ref) error {
	tokens, ok := analyzer().Tokens(text)
	if !ok {
		return at.refuse("has text that is not understood")
	}
	c.add(tokens)
	for _, t := range tokens {
		if t.IsName() && (slices.Contains(catalogTypes, t.Text) || slices.Contains(lockColumns, t.Text)) {
			return at.refuse("uses " + t.Text + ", whose changes are not streamed")
		}
	}
	for _, ref := range appendRefs(nil, text) {
		if err := c.follow(ref, at); err != nil {
			return err
		}
	}
	return nil
}

func (c *callChecker) follow(ref sqltext.Ref, at place) error {
	switch ref.Kind {
	case sqltext.RefUnclear:
		return at.refuse("has text that is not understood")
	case sqltext.RefKeyword:
		return at.refuse("uses " + ref.Name)
	case sqltext.RefClock:
		return at.refuse("reads the clock")
	case sqltext.RefRelation:
		if at.unplanned {
			return at.refuse("reads " + ref.Name + ", which the plan does not show")
		}
		return nil
	case sqltext.RefSession:
		if at.immutable != "" {
			return refuse("it calls %s, which is declared IMMUTABLE but depends on the session; declare it STABLE", at.immutable)
		}
	}
	c.wait(call{name: ref.Name, kind: ref.Kind, at: at})
	return nil
}

// readPlan finds the calls that are left after inlining, and those of the server's own views.
func (c *callChecker) readPlan(t *tree) {
	for _, n := range t.nodes {
		for _, e := range n.exprs() {
			c.addSymbols(e)
			for i, token := range e {
				isSyntax := e.is(i, "and") || e.is(i, "or") || e.is(i, "any") // which need no question
				if token.IsName() && e.is(i+1, "(") && !isSyntax {
					c.inPlan[token.Text] = true
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.inPlan)) {
		c.wait(call{name: name, kind: sqltext.RefCall})
	}
}

func (c *callChecker) addImplied(all []implied) {
	for _, i := range all {
		if c.mayCall(i) {
			c.hasOwnCast = c.hasOwnCast || i.Operator == ""
			c.wait(call{name: i.Function, kind: sqltext.RefCall, at: place{owner: "an operator or a cast", unplanned: true}})
		}
	}
}

func (c *callChecker) wait(next call) {
	if !c.seen[next] {
		c.seen[next] = true
		c.waiting = append(c.waiting, next)
	}
}

func (c *callChecker) checkWaiting() error {
	calls := c.waiting
	c.waiting = nil
	if err := c.learn(calls); err != nil {
		return err
	}
	for _, call := range calls {
		for _, f := range c.functions[call.name] {
			if !call.mayMean(f) {
				continue
			}
			if err := c.check(f, call.at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *callChecker) learn(calls []call) error {
	var names []string
	for _, call := range calls {
		if _, known := c.functions[call.name]; !known {
			c.functions[call.name] = nil
			names = append(names, call.name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	functions, err := c.lookUp(names)
	for _, f := range functions {
		c.functions[f.Name] = append(c.functions[f.Name], f)
	}
	return err
}

// mayMean tells a call that is written x.name from a column. Built-in functions have the names of too many columns, and
// are seen in the plan.
func (c call) mayMean(f function) bool {
	switch c.kind {
	case sqltext.RefRowField:
		return !f.Builtin && f.TakesOne && f.TakesRow
	case sqltext.RefAnyField:
		return !f.Builtin && f.TakesOne
	}
	return true
}

func (c *callChecker) check(f function, at place) error {
	if f.Builtin {
		if f.Volatility == "i" || f.Volatility == "s" && slices.Contains(steadyBuiltins, f.Name) {
			return nil
		}
		return at.refuse("calls " + f.Name + ", whose result can change when no row does")
	}

	// Only a function that returns a set can be inlined with its tables.
	inside := place{owner: "the function " + f.Name, unplanned: at.unplanned || !f.ReturnsSet, immutable: at.immutable}
	switch {
	case f.Volatility == "i" && f.NoArguments:
		return at.refuse("calls " + f.Name + ", which is IMMUTABLE and has no arguments, so the plan shows only one result of it; declare it STABLE")
	case f.Volatility == "i":
		inside.immutable = f.Name
		inside.unplanned = true
	case !f.Inlinable || c.inPlan[f.Name]:
		return at.refuse("calls " + f.Name + ", which is neither IMMUTABLE nor inlined, so the plan does not show what it reads")
	}
	for _, name := range f.Types {
		c.names[name] = true
	}
	if f.Inlinable && f.Body != "" {
		c.addSignature(f.Types)
	}
	c.hasParsedBody = c.hasParsedBody || f.Parsed && !inside.unplanned
	if err := c.read(f.Defaults, inside, analyzer().AppendRefs); err != nil {
		return err
	}
	return c.read(f.Body, inside, analyzer().AppendBodyRefs)
}

func (p place) refuse(what string) error {
	if p.owner == "" {
		return refuse("it %s", what)
	}
	return refuse("%s %s", p.owner, what)
}

// steadyBuiltins are the built-in STABLE functions that depend only on their arguments, the session's role and settings,
// and the definitions of types. All others may read the clock, a table or the catalog.
var steadyBuiltins = strings.Fields(`
	anytextcat array_to_json array_to_string concat concat_ws convert convert_from convert_to current_database current_schema
	current_schemas current_setting current_user date date_add date_part date_subtract date_trunc enum_first enum_last enum_range
	extract format generate_series json_agg json_agg_strict json_build_array json_build_object json_object_agg
	json_object_agg_strict json_object_agg_unique json_object_agg_unique_strict json_to_record json_to_recordset json_to_tsvector
	jsonb_agg jsonb_agg_strict jsonb_build_array jsonb_build_object jsonb_path_exists_tz jsonb_path_match_tz
	jsonb_path_query_array_tz jsonb_path_query_first_tz jsonb_path_query_tz jsonb_to_record jsonb_to_recordset jsonb_to_tsvector
	length make_timestamptz money numeric overlaps phraseto_tsquery plainto_tsquery quote_literal quote_nullable row_to_json
	session_user textanycat time timestamp timestamptz timezone to_char to_date to_json to_jsonb to_number to_timestamp
	to_tsquery to_tsvector ts_headline websearch_to_tsquery`)

// catalogTypes are read and printed by looking names up in the catalog.
var catalogTypes = strings.Fields(`
	regclass regcollation regnamespace regoper regoperator regproc regprocedure regrole regtype`)

// lockColumns are the system columns that change when a row is only locked, or its update is rolled back.
var lockColumns = []string{"cmax", "cmin", "xmax"}
