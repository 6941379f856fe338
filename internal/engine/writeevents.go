package engine

import (
	"context"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/clock"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// SubscribeWrites has listen called for each statement that may change rows, and that begins before cancel is called.
func (e *Engine[R]) SubscribeWrites(listen Listener) (cancel func()) {
	return e.writeListeners.add(listen)
}

// A watchedWrite collects the reports of one Write. Its methods do nothing if it is nil.
type watchedWrite struct {
	listeners *listeners
	clock     *clock.Clock
	began     time.Duration
	reports   []Report
}

func (e *Engine[R]) watchWrite() *watchedWrite {
	all := e.writeListeners.current.Load()
	if all == nil {
		return nil
	}
	return &watchedWrite{listeners: all, clock: e.clock, began: e.clock.Elapsed()}
}

func (w *watchedWrite) add(ctx context.Context, tx *Tx, t *sqltext.Text) {
	if w == nil || !mayWrite(t) {
		return
	}
	w.reports = append(w.reports, Report{
		callResult:  callResult{Outcome: OutcomeBypassed, Reason: ReasonWrite},
		Text:        t.Owned(),
		InTx:        tx != nil,
		Write:       true,
		ContextTags: contextTags(marksOf(ctx).labels, tx),
	})
}

// end tells the listeners. The statements of a batch get equal parts of its time.
func (w *watchedWrite) end(ctx context.Context) {
	if w == nil {
		return
	}
	took := w.clock.Elapsed() - w.began
	for i := range w.reports {
		r := &w.reports[i]
		r.Duration = took
		r.Execution = took / time.Duration(len(w.reports))
		w.listeners.tell(ctx, r)
	}
}

// mayWrite reports whether a statement may change rows.
func mayWrite(t *sqltext.Text) bool { return !OnlyReads(t) && t.Outline().Writes }

// contextTags counts the tags that a call has from its context, and from that of its transaction. tx may be nil.
func contextTags(m *labels, tx *Tx) int {
	list := tagList{names: m.tags, count: m.tagCount}
	if tx != nil && tx.labels != m {
		list.addLabels(tx.labels)
	}
	return list.count
}
