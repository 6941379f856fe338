package catalog

import "github.com/sqlcollapse/sqlcollapse/internal/sqltext"

// Uses returns what a view, a table's policies or a function use, by the last answer and without asking. It reports
// false if there has been none, or for a function that is volatile or cannot be read. c may be nil.
func (c *Catalog) Uses(ref sqltext.Ref) (_ []sqltext.Ref, known bool) {
	if c == nil {
		return nil, false
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	e := c.entries[key{isFunction: ref.Kind == sqltext.RefCall, name: ref.Name}]
	if e == nil {
		return nil, false
	}
	refs := make([]sqltext.Ref, 0, len(e.facts.uses))
	for _, u := range e.facts.uses {
		refs = append(refs, u.Ref)
	}
	if e.facts.unreadable {
		refs = append(refs, sqltext.Ref{Kind: sqltext.RefUnclear})
	}
	return refs, e.facts.exists && !e.facts.mayChange
}
