package otelcollapse

import "sync"

// names bounds the values of the attribute that names a statement. No real name has parentheses.
type names struct {
	max   int
	mu    sync.RWMutex
	known map[string]bool
}

// label returns the attribute's value for a name, or nothing if the metrics are not split.
func (n *names) label(name string) string {
	switch {
	case n.max <= 0:
		return ""
	case name == "":
		return "(unnamed)"
	case n.admit(name):
		return name
	}
	return "(other)"
}

func (n *names) admit(name string) bool {
	n.mu.RLock()
	known := n.known[name]
	full := len(n.known) == n.max
	n.mu.RUnlock()
	if known || full {
		return known
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.known == nil {
		n.known = make(map[string]bool)
	}
	if len(n.known) < n.max {
		n.known[name] = true
	}
	return n.known[name]
}
