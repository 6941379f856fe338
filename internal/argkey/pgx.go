package argkey

import "reflect"

var entriesType = reflect.TypeFor[map[string]any]()

// pgxName returns the name of v's type if package pgx declares it.
func pgxName(v any) string {
	if t := reflect.TypeOf(v); t != nil && t.PkgPath() == "github.com/jackc/pgx/v5" {
		return t.Name()
	}
	return ""
}

// namedArgs returns the entries of v if it is one of the two pgx query
// rewriters whose effect follows from their content.
func namedArgs(v any) (entries map[string]any, ok bool) {
	if name := pgxName(v); name != "NamedArgs" && name != "StrictNamedArgs" || !reflect.TypeOf(v).ConvertibleTo(entriesType) {
		return nil, false
	}
	return reflect.TypeAssert[map[string]any](reflect.ValueOf(v).Convert(entriesType))
}

// IsOption reports whether pgx takes v as a setting and not as a parameter.
func IsOption(v any) bool {
	t := reflect.TypeOf(v)
	return t != nil && t.NumMethod() > 0 && rewritesQuery(t) || pgxName(v) == "QueryExecMode" || choosesFormats(v)
}

// choosesFormats reports whether v tells pgx in which wire format to ask for each
// column. A replay knows only the formats that pgx's driver chooses by itself.
func choosesFormats(v any) bool {
	name := pgxName(v)
	return name == "QueryResultFormats" || name == "QueryResultFormatsByOID"
}
