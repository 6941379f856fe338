package catalog

import (
	"context"
	_ "embed"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

//go:embed postgres.sql
var postgresQuestion string

type postgres struct{ analyzer *sqltext.Analyzer }

func (postgres) isSystemSchema(name string) bool { return name == "information_schema" }

func (p postgres) describe(ctx context.Context, ask Ask, keys []key, anySize bool) (answer, error) {
	var relations, functions []string
	wantsList := false
	for _, k := range keys {
		// In hexadecimal a name stays data under every setting and encoding.
		switch encoded := hex.EncodeToString([]byte(k.name)); {
		case k == allFunctions:
			wantsList = true
		case k.isFunction:
			functions = append(functions, encoded)
		default:
			relations = append(relations, encoded)
		}
	}
	sql := strings.NewReplacer(
		"@relations", strings.Join(relations, ","),
		"@functions", strings.Join(functions, ","),
		"@list", fmt.Sprint(wantsList),
		"@anySize", fmt.Sprint(anySize),
	).Replace(postgresQuestion)
	rows, err := ask(ctx, sql)
	if err != nil {
		return nil, err
	}
	a := make(answer)
	if wantsList {
		a.of(allFunctions).functions = make(map[string]arity)
	}
	for _, row := range rows {
		if err := p.addRow(a, row); err != nil {
			return nil, err
		}
	}
	return a, nil
}

var (
	arities  = map[string]arity{"value": takesOneValue, "row": takesOneRow}
	refKinds = map[string]sqltext.RefKind{"keyword": sqltext.RefKeyword, "clock": sqltext.RefClock, "session": sqltext.RefSession}
)

// addRow takes in one fact. postgres.sql describes the columns.
func (p postgres) addRow(a answer, row []string) error {
	if err := decodeHex(row, 6, 1, 2, 4, 5); err != nil {
		return err
	}
	kind, name, policy, fact, value, schema := row[0], row[1], row[2], row[3], row[4], row[5]
	if kind == "large" {
		return errLarge
	}
	if kind == "list" {
		if list := a.of(allFunctions).functions; list != nil {
			list[name] = max(list[name], arities[fact])
		}
		return nil
	}

	f := a.of(key{isFunction: kind == "function", name: name})
	f.exists = true
	u := use{Ref: sqltext.Ref{Name: value}, place: kind + " " + name}
	if policy != "" {
		u.place = "policy " + policy + " on " + name
	}
	switch fact {
	case "ambiguous":
		f.ambiguous = true
	case "a row policy", "a foreign server":
		f.byRole = max(f.byRole, fact)
	case "pure":
		f.onlySchema = schema
	case "stable", "volatile":
		f.usersOwn = true
		f.mayChange = f.mayChange || fact == "volatile"
		f.onlySchema = schema
	case "body":
		p.addBody(f, u.place, value)
	case "relation":
		u.Kind = sqltext.RefRelation
		u.Schema = schema
		f.add(u)
	case "builtin":
		u.Ref = p.analyzer.BuiltinRef(value)
		u.Schema = "pg_catalog"
		u.onPath = true
		if u.Kind != sqltext.RefBuiltin || p.analyzer.Unsteady(u.Name) {
			f.add(u)
		}
	case "call", "call on path":
		u.Kind = sqltext.RefCall
		u.Schema = schema
		u.onPath = fact == "call on path"
		f.add(u)
	case "keyword", "clock", "session":
		u.Kind = refKinds[fact]
		u.Schema = "pg_catalog"
		f.add(u)
	case "constant":
		if sqltext.NamesClock(constantText(value)) {
			u.Ref = sqltext.Ref{Kind: sqltext.RefClock, Name: "now", Schema: "pg_catalog"}
			f.add(u)
		}
	}
	return nil
}

func (p postgres) addBody(f *facts, place, body string) {
	for _, ref := range p.analyzer.AppendBodyRefs(nil, body) {
		usersSchema := ref.Schema != "" && ref.Schema != "pg_catalog" && !p.isSystemSchema(ref.Schema)
		if usersSchema && !p.analyzer.Lists(ref.Schema, ref.Name) {
			ref.Schema = someSchema
		}
		f.add(use{Ref: ref, place: place})
	}
}

// constantText returns the bytes of a constant, which a stored tree has as decimal numbers.
func constantText(numbers string) string {
	var text []byte
	for number := range strings.FieldsSeq(numbers) {
		n, _ := strconv.Atoi(number) // the question lets only numbers through
		text = append(text, byte(n))
	}
	return string(text)
}

// decodeHex checks a row's width, and decodes some of its columns in place.
func decodeHex(row []string, width int, columns ...int) error {
	if len(row) != width {
		return fmt.Errorf("the answer has %d columns and not %d", len(row), width)
	}
	for _, i := range columns {
		decoded, err := hex.DecodeString(row[i])
		if err != nil {
			return fmt.Errorf("column %d of the answer: %w", i+1, err)
		}
		row[i] = string(decoded)
	}
	return nil
}
