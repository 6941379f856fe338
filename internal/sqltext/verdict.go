package sqltext

import (
	"cmp"
	"strings"
	"sync/atomic"
)

// Hidden is what the server's catalog has added to the analysis of a text.
type Hidden struct {
	// Behind names the view, policy or function in which Word stands, such as "view jobs".
	Behind string

	// Unreadable says that Word is a view whose text the role may not read.
	Unreadable bool

	// ClockBehind is Behind for ReadsTxState.
	ClockBehind string

	// NotGlobal says why the comment's word global is ignored.
	NotGlobal string

	// ChangedAt is the instant at which a view, policy or function of the text was last seen to change.
	ChangedAt int64
}

// A Verdict is the catalog's word on a text.
type Verdict struct {
	Text *Text // the text as it is to be treated, or nil if the catalog has nothing to add

	// Outdated is shared by the verdicts of one period, and is set when they all have to be made again.
	Outdated *atomic.Bool

	// Guess says that some of the text's names have no answer that can be trusted.
	Guess bool
}

// Holding returns t as v has it, or nil unless v can be acted on. v may be nil.
func (v *Verdict) Holding(t *Text) *Text {
	if v == nil || v.Guess || v.Outdated.Load() {
		return nil
	}
	return cmp.Or(v.Text, t)
}

// Doubt returns t as a text that may do anything. It makes that t's verdict, until there is a better one.
func (t *Text) Doubt() *Text {
	s := t.Statement
	s.Class = Unsafe
	v := &Verdict{Text: t.With(s), Outdated: new(atomic.Bool), Guess: true}
	v.Outdated.Store(true)
	t.Verdict.Store(v)
	return v.Text
}

// With returns a Text with the same SQL as t, and another analysis.
func (t *Text) With(s Statement) *Text {
	return &Text{SQL: t.SQL, Statement: s, analyzer: t.analyzer, owned: t.owned}
}

// Judged returns t as its latest verdict has it, and with its calls of current_setting taken for harmless. A
// verdict that does not hold counts only if it is the more cautious.
func (t *Text) Judged() *Text {
	if t.IfSet != nil {
		t = t.IfSet
	}
	v := t.Verdict.Load()
	if v == nil || v.Text == nil || v.Text.Class < t.Class && v.Holding(t) == nil {
		return t
	}
	return v.Text
}

// Owned returns a Text that may outlive the call. Query builders hand over strings that point into buffers which
// they reuse.
func (t *Text) Owned() *Text {
	if t.owned {
		return t
	}
	return t.ownedAs(strings.Clone(t.SQL))
}

// ownedAs returns a copy of t, and of the Texts that it leads to, with sql for their SQL.
func (t *Text) ownedAs(sql string) *Text {
	if t == nil {
		return nil
	}
	copied := &Text{SQL: sql, Statement: t.Statement, IfSet: t.IfSet.ownedAs(sql), analyzer: t.analyzer, owned: true}
	copied.Word = strings.Clone(t.Word)
	v := t.Verdict.Load()
	if v != nil && v.Text != nil {
		v = &Verdict{Text: v.Text.ownedAs(sql), Outdated: v.Outdated, Guess: v.Guess}
	}
	copied.Verdict.Store(v)
	return copied
}
