package engine

import (
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// admit reports whether the call's text, marks and scope let it be shared. If so it sets its scope and freshness,
// and if not the reason in its event.
func (c *call[R]) admit(ctx context.Context) bool {
	mark := &c.Mark
	if c.Checkout != nil && marksOf(c.Checkout).bypass && mark.mode != ModeOff {
		return c.refuse(ReasonBypass, "")
	}
	if reason, detail := mark.obstacle(c.Text, c.Pinned); reason != "" {
		return c.refuse(reason, detail)
	}
	if c.scope = c.scopeOf(ctx, mark.marks); !c.Text.Marker.Global {
		if c.Checkout != nil {
			c.scope.meet(c.scopeOf(c.Checkout, marksOf(c.Checkout)))
		}
		if !c.scope.shareable {
			return c.refuse(ReasonScope, "")
		}
	}
	c.seen.note(&c.scope, c.Text)
	c.fresh = mark.fresh.with(&c.Text.Marker, &c.cfg.Defaults)
	return true
}

// obstacle returns what, other than its scope and arguments, keeps a query from being shared.
func (m *Mark) obstacle(t *sqltext.Text, pinned bool) (_ Reason, detail string) {
	switch {
	case m.mode == ModeOff:
		return ReasonModeOff, ""
	case m.bypass || t.Marker.Off:
		return ReasonBypass, ""
	case t.Cause == sqltext.CauseNotQuery:
		return ReasonWrite, ""
	case pinned:
		return ReasonPinned, ""
	case t.Marker.Invalid:
		return ReasonBadOption, ""
	case m.fresh.Negative() != "":
		return ReasonBadOption, m.fresh.Negative()
	case t.Class == sqltext.Unsafe:
		return ReasonUnsafe, t.Word
	case !OnlyReads(t):
		return ReasonUnknownFunc, t.Word
	}
	return "", ""
}

// refuse notes why the call has to run alone, and returns false.
func (c *call[R]) refuse(reason Reason, detail string) bool {
	c.event.Reason, c.event.Detail = reason, detail
	if c.Mark.asked {
		c.Warnings.ranAlone(c.Text, reason, detail)
	}
	return false
}

// OnlyReads reports whether a query's text lets it be shared. Every other statement counts as a write.
func OnlyReads(t *sqltext.Text) bool {
	return t.Class == sqltext.Read ||
		t.Class == sqltext.Opaque && t.Marker.Present && !t.Marker.Off && !t.Marker.Invalid
}
