package engine

import (
	"database/sql/driver"
	"hash/maphash"
	"iter"
	"reflect"
	"regexp"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A setting is one that a transaction's setup makes.
type setting struct {
	name, value string
	known       bool // value is exactly what the server is given
	bySet       bool // see sqltext.Assignment
}

// settings returns those of a held-back transaction, in order.
func (s *setup) settings() iter.Seq[setting] {
	return func(yield func(setting) bool) {
		for _, statement := range s.statements {
			for i := range statement.assignments {
				if !yield(settingOf(&statement.assignments[i], statement.Args)) {
					return
				}
			}
		}
	}
}

// keptByCasts matches the texts that a cast to a number or a UUID does not spell anew.
var keptByCasts = regexp.MustCompile(`^(0|[1-9][0-9]{0,17}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

func settingOf(a *sqltext.Assignment, args Args) setting {
	s := setting{name: a.Name, value: a.Value, known: a.Known, bySet: a.BySet}
	if a.NameArg > 0 {
		name, _ := args.text(a.NameArg)
		s.name = strings.ToLower(name)
	}
	if a.ValueArg > 0 {
		s.value, s.known = sentText(args[a.ValueArg-1].Value)
	}
	s.known = s.known && a.Known && (!a.Cast || keptByCasts.MatchString(s.value))
	return s
}

// sentText returns the text of an argument that every driver sends alike: a string or an integer, or a Valuer of one.
func sentText(arg any) (string, bool) {
	_, isValuer := arg.(driver.Valuer)
	if !isValuer && (arg == nil || reflect.TypeOf(arg).NumMethod() > 0) {
		return "", false // pgx may use its String method
	}
	value, err := driver.DefaultParameterConverter.ConvertValue(arg)
	if err != nil {
		return "", false
	}
	switch value.(type) {
	case string, int64:
		return argkey.Text(value)
	}
	return "", false
}

// value returns what current_setting gives for a name in lower case, if the setup says.
func (s *setup) value(name string) (value string, known bool) {
	if !strings.Contains(name, ".") {
		return "", false // the server respells the values of its own settings
	}
	for setting := range s.settings() {
		if setting.name == name {
			value, known = setting.value, setting.known
		}
	}
	return value, known
}

// setsTheClock reports whether a statement gives one of the application's settings a value such as 'now'. A read or a
// row policy may cast that to a time, which then goes by the start of the transaction.
func setsTheClock(s *sqltext.Setup, args Args) bool {
	for i := range s.Assignments {
		a := &s.Assignments[i]
		isClock := sqltext.NamesClock(a.Value) || a.ValueArg > 0 && namesTheClock(args[a.ValueArg-1:a.ValueArg])
		if isClock && strings.Contains(settingOf(a, args).name, ".") {
			return true
		}
	}
	return false
}

// hashForPlan hashes what can change the meaning of a statement. A setting with a dot in its name is the application's,
// and usually the tenant. All tenants share a plan, so only its name counts.
func (s *setup) hashForPlan(h *maphash.Hash) {
	for setting := range s.settings() {
		maphash.WriteComparable(h, maphash.String(h.Seed(), setting.name))
		switch {
		case strings.Contains(setting.name, "."), strings.HasSuffix(setting.name, "_timeout"), setting.name == "application_name":
		case setting.known:
			maphash.WriteComparable(h, setting.bySet)
			maphash.WriteComparable(h, maphash.String(h.Seed(), setting.value))
		default:
			maphash.WriteComparable(h, maphash.Bytes(h.Seed(), s.key))
		}
	}
}
