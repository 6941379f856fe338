package plan

import (
	"fmt"
	"slices"
	"strings"
)

// describe says what scans depend on, as in "issues where id is $1 (columns id, title); all rows of flags".
func describe(scans []Scan) string {
	const maxShown = 12
	var parts []string
	for _, s := range scans {
		if part := s.describe(); !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	switch {
	case len(parts) == 0:
		return "no rows"
	case len(parts) > maxShown:
		parts = append(parts[:maxShown], fmt.Sprintf("and %d more", len(parts)-maxShown))
	}
	return strings.Join(parts, "; ")
}

func (s Scan) describe() string {
	text := "all rows of " + s.Name
	if len(s.Conditions) > 0 {
		conditions := make([]string, len(s.Conditions))
		for i, c := range s.Conditions {
			conditions[i] = c.describe()
		}
		text = s.Name + " where " + strings.Join(conditions, " and ")
	}
	switch {
	case s.AllColumns:
		return text
	case len(s.Columns) == 0:
		return text + " (no column)"
	}
	return text + " (only " + strings.Join(s.Columns, ", ") + ")"
}

func (c Condition) describe() string {
	const maxShown = 3
	var values []string
	for _, o := range c.operands {
		if value := o.describe(); !slices.Contains(values, value) {
			values = append(values, value)
		}
		if len(values) > maxShown {
			values[maxShown] = "others"
			break
		}
	}
	return c.Column + " is " + strings.Join(values, " or ")
}

func (o operand) describe() string {
	text := "a constant"
	switch {
	case o.arg > 0:
		text = fmt.Sprintf("$%d", o.arg)
	case o.setting != "":
		text = "the setting " + o.setting
	}
	if o.isArray {
		return "in " + text
	}
	return text
}
