package plan

import (
	"context"
	_ "embed"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

var (
	//go:embed explain.sql
	explainSQL string
	//go:embed objects.sql
	objectsSQL string
	//go:embed facts.sql
	factsSQL string
	//go:embed functions.sql
	functionsSQL string
)

// facts are what the server says about a statement and its tables.
type facts struct {
	Explained struct {
		Failure string   // the SQLSTATE, if there is no plan
		Params  []string // their types
		Plan    string
	}

	Version         int
	Encoding        string
	StandardStrings bool
	Publication     *publication // nil if there is none of that name
	Relations       []*relation
	Definitions     []definition
	Implied         []implied

	// Types has the types whose equal values have one text, by the names that the plan gives them.
	Types map[string]class

	// A collation is loose if it takes different texts for equal. LooseNames has those, and the domains that use one.
	LooseColumn bool
	LooseNames  []string

	// CuttingDomains may have a length, to which a cast cuts a value.
	CuttingDomains []string
}

type publication struct {
	Quoted   string
	Complete bool // it publishes every kind of write
	ViaRoot  bool
}

// A definition is the text of a view or a row policy.
type definition struct{ Owner, Text string }

// implied is a user's function that an operator or a cast calls.
type implied struct {
	Function string
	Operator string   // empty for a cast
	Types    []string // a cast can be used only where one of these is named; if there are none, anywhere
}

// A relation is a table, a view or the like. Kind, Persistence and Identity are the letters of pg_class.
type relation struct {
	ID                          uint32
	Schema, Name, Quoted        string
	Kind, Persistence, Identity string
	Heap, Partition             bool
	Child                       bool // it is a partition, or inherits from a table
	Columns                     []*column
	RowBytes                    int64

	Stale      bool // the plan may give its columns names that they no longer have
	Published  bool
	Filtered   bool // by our publication, in its rows or its columns
	ColumnList bool // in any publication
}

type column struct {
	Name, Quoted       string
	Type               string // for a domain, the type under it
	NotNull, Generated bool
	Key                bool // it is in the index of the replica identity
	OwnEquals          bool // a user has defined an = for its type
}

// A function's Volatility is the letter of pg_proc.
type function struct {
	Name, Volatility   string
	Builtin, Inlinable bool
	ReturnsSet         bool
	NoArguments        bool
	TakesOne, TakesRow bool     // so it can be called as x.name
	Body, Defaults     string   // empty if there is nothing to read
	Types              []string // of its arguments and its result
	Parsed             bool     // the server keeps the body as a tree
}

type usedObjects struct {
	changes.Objects
	Locked []uint32 // the relations, without the parents of those that the statement names directly
}

// askObjects has the statement explained, and leaves the plan on the server for askFacts.
func askObjects(ctx context.Context, ask Ask, sql string) (used usedObjects, err error) {
	if _, err := ask(ctx, withTexts(explainSQL, "@statement", sql)); err != nil {
		return used, err
	}
	err = askJSON(ctx, ask, objectsSQL, &used)
	return used, err
}

func askFacts(ctx context.Context, ask Ask, publication string, locked []uint32) (*facts, error) {
	ids := make([]string, len(locked))
	for i, id := range locked {
		ids[i] = strconv.FormatUint(uint64(id), 10)
	}
	question := strings.Replace(factsSQL, "@locked", strings.Join(ids, ","), 1)
	f := new(facts)
	return f, askJSON(ctx, ask, withTexts(question, "@publication", publication), f)
}

func askFunctions(ctx context.Context, ask Ask, names []string) (functions []function, err error) {
	err = askJSON(ctx, ask, withTexts(functionsSQL, "@names", names...), &functions)
	return functions, err
}

// withTexts puts texts into a question in hexadecimal, which needs no quoting under any settings.
func withTexts(question, placeholder string, texts ...string) string {
	encoded := make([]string, len(texts))
	for i, text := range texts {
		encoded[i] = hex.EncodeToString([]byte(text))
	}
	return strings.Replace(question, placeholder, strings.Join(encoded, ","), 1)
}

func askJSON(ctx context.Context, ask Ask, question string, answer any) error {
	rows, err := ask(ctx, question)
	if err != nil {
		return err
	}
	if len(rows) != 1 || len(rows[0]) != 1 {
		return fmt.Errorf("the server answered a question about a plan with %d rows, not with one value", len(rows))
	}
	return json.Unmarshal([]byte(rows[0][0]), answer)
}

func (r *relation) column(name string) *column {
	for _, c := range r.Columns {
		if c.Name == name {
			return c
		}
	}
	return nil
}
