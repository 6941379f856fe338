package engine

import (
	"cmp"
	"context"

	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// admit reports whether the call's text, marks, scope and transaction let it be shared. If so it sets its scope, tags
// and freshness, and if not the reason in its event. An error is the server's, which had to be asked.
func (c *call[R]) admit(ctx context.Context) (bool, error) {
	mark := &c.Mark
	if c.SessionContext != nil && marksOf(c.SessionContext).bypass && mark.mode != ModeOff {
		return c.refuse(ReasonBypass, ""), nil
	}
	if !c.judge(ctx) {
		return c.refuse(ReasonCatalog, ""), nil
	}
	if c.Text.Hidden.NotGlobal != "" {
		c.Warnings.ignoredGlobal(c.Text)
	}
	var inTx TxCause
	if c.Tx != nil {
		inTx = c.txObstacle()
	}
	if inTx == CauseNotEnabled && c.Text.Class == sqltext.Unsafe {
		inTx = "" // ShareInTx would not help
	}
	switch reason, detail := mark.obstacle(c.Text, c.OnOwnConn || inTx != ""); {
	case reason == ReasonPinned && inTx != "":
		return c.refuseInTx(inTx), nil
	case reason != "":
		return c.refuse(reason, detail), nil
	}
	var badTags string
	c.tags, badTags = tagsOf(c.tagRoom[:0], mark.labels, c.Tx, c.Text, c.Args)
	if badTags != "" {
		return c.refuse(ReasonBadTag, badTags), nil
	}
	if !c.findScope(ctx) {
		return c.refuse(ReasonScope, ""), nil
	}
	defaults := &c.cfg.Defaults
	if c.Tx != nil {
		defaults = &Freshness{level: strict} // the transaction may decide a write by this read
		if err := c.checkServers(ctx); err != nil {
			return false, err
		}
		if c.Tx.why != "" {
			return c.refuseInTx(c.Tx.why), nil
		}
	}
	c.seen.note(&c.scope, c.Text)
	c.seen.noteTags(c.tags)
	c.fresh = mark.fresh.with(&c.Text.Marker, defaults)
	return true, nil
}

// obstacle returns what, other than its scope and arguments, keeps a query from being shared.
func (m *Mark) obstacle(t *sqltext.Text, onOwnConn bool) (_ Reason, detail string) {
	switch {
	case m.mode == ModeOff:
		return ReasonModeOff, ""
	case m.bypass || t.Marker.Off:
		return ReasonBypass, ""
	case t.Cause == sqltext.CauseNotQuery:
		return ReasonWrite, ""
	case onOwnConn:
		return ReasonPinned, ""
	case t.Marker.Invalid && !t.Marker.BadTag:
		return ReasonBadOption, t.Marker.Fault
	case t.Marker.BadTag:
		return ReasonBadTag, t.Marker.Fault
	case m.fresh.Negative() != "":
		return ReasonBadOption, m.fresh.Negative()
	case t.Class == sqltext.Unsafe:
		return ReasonUnsafe, culprit(t)
	case !onlyReads(t):
		return ReasonUnknownFunc, culprit(t)
	}
	return "", ""
}

// culprit names the function or keyword that keeps t from being shared, and the view or policy that hides it.
func culprit(t *sqltext.Text) string {
	if t.Hidden.Behind == "" || t.Word == "" {
		return cmp.Or(t.Word, t.Hidden.Behind)
	}
	return t.Word + " in " + t.Hidden.Behind
}

// refuse notes why the call has to run alone, and returns false.
func (c *call[R]) refuse(reason Reason, detail string) bool {
	c.result.Reason = reason
	c.result.Detail = detail
	if c.Mark.asked {
		c.Warnings.ranAlone(c.Text, reason, detail)
	}
	return false
}

func (c *call[R]) refuseInTx(why TxCause) bool {
	if c.cfg.Dialect != sqltext.Postgres {
		why = ""
	}
	return c.refuse(ReasonPinned, string(why))
}

// OnlyReads reports whether a query's text and its last verdict let it be shared. Every other statement counts as a
// write.
func OnlyReads(t *sqltext.Text) bool { return onlyReads(t.Judged()) }

func onlyReads(t *sqltext.Text) bool {
	return t.Class == sqltext.Read || t.Class == sqltext.Opaque && t.Marker.PromisesOnlyReads()
}
