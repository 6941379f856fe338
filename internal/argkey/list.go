package argkey

import (
	"encoding/json"
	"reflect"
	"strings"
)

// elementsOf returns the elements of a slice, an array or a pgtype.Array. It
// reports false for bytes, and for a list that is NULL.
func elementsOf(v reflect.Value) (_ reflect.Value, isList bool) {
	switch {
	case isBytes(v):
		return v, false
	case v.Kind() == reflect.Array:
		return v, true
	case v.Kind() == reflect.Slice:
		return v, !v.IsNil()
	case v.Type().PkgPath() == "github.com/jackc/pgx/v5/pgtype" && strings.HasPrefix(v.Type().Name(), "Array["):
		return v.FieldByName("Elements"), v.FieldByName("Valid").Bool()
	}
	return v, false
}

func mayBeList(text string) bool {
	text = strings.TrimSpace(text)
	return len(text) >= 2 && (text[0] == '{' || text[0] == '[')
}

// parseList returns the first elements of a PostgreSQL or JSON array, up to limit.
// An element that has no one text is nil.
func parseList(text string, limit int) (elements []any, isList bool) {
	if !mayBeList(text) {
		return nil, false
	}
	text = strings.TrimSpace(text)
	if bounds, rest, found := strings.Cut(text, "="); found && strings.Trim(bounds, "[]:-0123456789") == "" {
		text = rest // as in [0:1]={7,8}
	}
	switch {
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}"):
		return parsePostgresArray(text, limit), true
	case strings.HasPrefix(text, "["):
		return parseJSONArray(text, limit)
	}
	return nil, false
}

// parsePostgresArray puts the elements of all dimensions into one list.
func parsePostgresArray(text string, limit int) (elements []any) {
	var element []byte
	inQuotes := false
	wasQuoted := false
	for i := 0; i < len(text) && len(elements) < limit; i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			element = append(element, text[i])
		case c == '"':
			inQuotes = !inQuotes
			wasQuoted = true
		case inQuotes:
			element = append(element, c)
		case c == ',' || c == '}':
			if wasQuoted || len(element) > 0 {
				elements = append(elements, postgresElement(string(element), wasQuoted))
			}
			element = element[:0]
			wasQuoted = false
		case c == '{', isSpace(c) && (wasQuoted || len(element) == 0):
		default:
			element = append(element, c)
		}
	}
	return elements
}

func postgresElement(text string, quoted bool) any {
	if !quoted {
		text = strings.TrimSpace(text)
	}
	if !quoted && strings.EqualFold(text, "NULL") || hasTimeOfDay(text) {
		return nil
	}
	return text
}

func parseJSONArray(text string, limit int) (elements []any, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if _, err := decoder.Token(); err != nil {
		return nil, false
	}
	for decoder.More() && len(elements) < limit {
		var element any
		if err := decoder.Decode(&element); err != nil {
			return nil, false
		}
		elements = append(elements, element)
	}
	return elements, true
}

// startsWithDate reports whether text begins like 2006-01-02.
func startsWithDate(text string) bool {
	return len(text) >= len("2006-01-02") && text[4] == '-' && text[7] == '-' && isDigit(text[0]) && isDigit(text[9])
}

func hasTimeOfDay(text string) bool { return startsWithDate(text) && strings.Contains(text, ":") }
