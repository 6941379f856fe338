package debugpage

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// count groups the digits of an int or int64 in threes.
func count(n any) string {
	s := fmt.Sprint(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// percent takes two counts or two durations.
func percent(part, whole any) string {
	p := 100 * float64(reflect.ValueOf(part).Int()) / float64(max(reflect.ValueOf(whole).Int(), 1))
	switch {
	case 0 < p && p < 1:
		return "<1%"
	case 99 < p && p < 100:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", p)
}

func duration(d time.Duration) string {
	unit, name := time.Millisecond, "ms"
	switch {
	case d >= time.Hour:
		unit, name = time.Hour, "h"
	case d >= time.Minute:
		unit, name = time.Minute, "min"
	case d >= time.Second:
		unit, name = time.Second, "s"
	}
	decimals := 1
	if d >= 100*unit {
		decimals = 0
	}
	return strconv.FormatFloat(float64(d)/float64(unit), 'f', decimals, 64) + "\u00a0" + name
}

// inWords spells out an age, as in "10 seconds".
func inWords(age time.Duration) string {
	switch {
	case age%time.Hour == 0:
		return counted(int64(age/time.Hour), "hour")
	case age%time.Minute == 0:
		return counted(int64(age/time.Minute), "minute")
	case age%time.Second == 0:
		return counted(int64(age/time.Second), "second")
	}
	return age.String()
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

// sentence gives a clause a capital and a full stop. A first word that is code, such as wal_level, stays as it is.
func sentence(clause string) string {
	clause = strings.TrimSuffix(clause, ".") + "."
	word, _, _ := strings.Cut(clause, " ")
	if strings.ContainsAny(word, "_=") {
		return clause
	}
	first, size := utf8.DecodeRuneInString(clause)
	return string(unicode.ToUpper(first)) + clause[size:]
}
