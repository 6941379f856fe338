package session

import "slices"

// A leftover is a setting or a temporary object.
type leftover struct {
	temporary bool
	name      string // empty for any that cannot be told apart, which only DISCARD removes
}

// leftovers is a set of them. One never changes, so an earlier state is kept by keeping its value.
type leftovers []leftover

// maxNames bounds the leftovers and the savepoints that are followed by name.
const maxNames = 64

func (l leftovers) with(items ...leftover) leftovers {
	for _, item := range items {
		if len(l) >= maxNames && !slices.Contains(l, item) {
			item.name = ""
		}
		if !slices.Contains(l, item) {
			l = append(slices.Clip(l), item)
		}
	}
	return l
}

func (l leftovers) without(match func(leftover) bool) leftovers {
	if !slices.ContainsFunc(l, match) {
		return l
	}
	return slices.DeleteFunc(slices.Clone(l), match)
}

// isResetBy reports whether a sqltext.SessionReset of that name removes it.
func (l leftover) isResetBy(name string) bool {
	switch {
	case name == "*":
		return true
	case l.temporary:
		return false
	case name == "all":
		return l.name != "" && l.name != "role" && l.name != "session_authorization"
	}
	return l.name == name
}

func isTemporary(l leftover) bool { return l.temporary }

// harmless lists the common settings that change no rows. Migrations set them, and seldom reset them.
var harmless = []string{
	"application_name", "client_min_messages", "idle_in_transaction_session_timeout", "lock_timeout",
	"maintenance_work_mem", "statement_timeout", "synchronous_commit", "transaction_timeout", "work_mem",
	"foreign_key_checks", "innodb_lock_wait_timeout", "lock_wait_timeout", "max_execution_time", "max_statement_time",
	"wait_timeout",
}
