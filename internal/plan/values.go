package plan

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
)

// maxValues bounds the names that one result is held under.
const maxValues = 1000

// Values returns the texts, as the stream prints them, that the column can have in a row which meets the condition. It
// reports false if it cannot tell, and every value then counts. There may be none, as when an argument is NULL.
func (c *Condition) Values(call Call) (texts []string, ok bool) {
	for i := range c.operands {
		texts, ok = c.operands[i].appendTexts(texts, call)
		if !ok || len(texts) > maxValues {
			return nil, false
		}
	}
	return texts, ok
}

func (o *operand) appendTexts(dst []string, call Call) (_ []string, ok bool) {
	source, ok := o.source(call)
	if !ok {
		return nil, false
	}
	if !o.isArray {
		value, ok := argkey.SentValue(source)
		if !ok {
			return nil, false
		}
		return o.appendText(dst, value)
	}
	values, ok := argkey.SentList(source, maxValues)
	for i := 0; ok && i < len(values); i++ {
		dst, ok = o.appendText(dst, values[i])
	}
	return dst, ok
}

// source returns the operand's value before any cast.
func (o *operand) source(call Call) (value any, ok bool) {
	switch {
	case o.arg > len(call.Args):
		return nil, false
	case o.arg > 0:
		arg := call.Args[o.arg-1]
		return arg.Value, arg.Name == ""
	case o.setting == "":
		return o.constant, true
	case call.Setting == nil:
		return nil, false
	}
	text, ok := call.Setting(o.setting)
	if slices.Contains(o.nullIf, text) {
		return nil, ok
	}
	return text, ok
}

func (o *operand) appendText(dst []string, value argkey.Sent) (_ []string, ok bool) {
	if value.Form == argkey.FormNull {
		return dst, true
	}
	if value.Form != argkey.FormString && value.Form != o.classes[0].form() {
		return nil, false
	}
	text := value.Text
	for _, class := range o.classes {
		text, ok = class.print(text)
		if !ok {
			return nil, false
		}
	}
	if o.arg > 0 && o.class() == classText && text != value.Text {
		return nil, false // a driver that writes the argument into the SQL may not send it through the first type
	}
	return append(dst, text), true
}

// A class is a set of types whose equal values have one text. It is empty for any other type.
type class string

const (
	classInteger class = "integer"
	classBoolean class = "boolean"
	classUUID    class = "uuid"
	classText    class = "text"
	classEnum    class = "enum"
)

// keepsTextAs reports whether a cast leaves a value's text as it is. That of a boolean does not: t becomes true.
func (c class) keepsTextAs(to class) bool { return c == to || to == classText && c != classBoolean }

// form returns the kind of Go value, besides a string, that all drivers send alike to a parameter of this class.
func (c class) form() argkey.Form {
	switch c {
	case classInteger:
		return argkey.FormInteger
	case classBoolean:
		return argkey.FormBool
	case classUUID:
		return argkey.FormUUID
	}
	return argkey.FormString
}

// print returns the text that the server prints for a value that it reads from input. It reports false for a spelling
// that it does not know. For input that the server would refuse it may return anything, since there is then no result.
func (c class) print(input string) (string, bool) {
	switch c {
	case classInteger:
		return printInteger(input)
	case classBoolean:
		return printBoolean(input)
	case classUUID:
		return printUUID(input)
	}
	return input, utf8.ValidString(input) && !strings.Contains(input, "\x00") // some drivers cut a string at a NUL
}

func printInteger(input string) (string, bool) {
	digits := strings.TrimSpace(input)
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return "", false
	}
	if digits[0] > '0' {
		return digits, true
	}
	return strconv.FormatInt(n, 10), true
}

func printBoolean(input string) (string, bool) {
	switch word := strings.ToLower(strings.TrimSpace(input)); {
	case word == "":
	case word == "1", word == "on", strings.HasPrefix("true", word), strings.HasPrefix("yes", word):
		return "t", true
	case word == "0", word == "of", word == "off", strings.HasPrefix("false", word), strings.HasPrefix("no", word):
		return "f", true
	}
	return "", false
}

func printUUID(input string) (string, bool) {
	const length = 36
	text := make([]byte, 0, length)
	for _, c := range []byte(strings.ToLower(strings.Trim(input, "{}"))) {
		if c == '-' {
			continue
		}
		if len(text) == length || (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return "", false
		}
		if n := len(text); n == 8 || n == 13 || n == 18 || n == 23 {
			text = append(text, '-')
		}
		text = append(text, c)
	}
	return string(text), len(text) == length
}
