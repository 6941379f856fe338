package engine

import "github.com/sqlcollapse/sqlcollapse/internal/check"

// MissedEvictions is the public method of that name.
func (e *Engine[R]) MissedEvictions() []check.Finding { return nil }
