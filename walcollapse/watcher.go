package walcollapse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

const (
	// idleCheck is how often the catalog is read while no transaction ends. Settings and statistics change without one,
	// and the server wants a sign of life.
	idleCheck = 3 * time.Second

	// maxWatched bounds the work of a check. A relation is one object, and one more for each schema of a search path.
	maxWatched = 6000

	// renewAfter is the age at which a Period that can watch no more makes way for one with what is in use by then.
	renewAfter = 10 * time.Minute
)

var (
	// A transaction that is open when a table is published may have changed it unseen, so the session has to start again.
	errPublicationChanged = errors.New("the publication has changed")

	errTooManyWatched = fmt.Errorf("walcollapse: the stream watches no more than %d names of tables", maxWatched)
)

// A watcher begins a new Period whenever the catalog has changed in a way that matters to a plan.
type watcher struct {
	source       *source
	conn         *conn
	ledger       *ledger
	serverID     string
	firstChecked chan struct{}

	turn    chan struct{} // whoever has put a value in may use conn and the fields below
	period  *changes.Period
	began   time.Time
	common  commonState
	objects map[changes.Object]objectState

	// cached has the relations that cached results may rest on. rewritten has those of the others whose row in pg_class
	// has been written anew, as by each REFRESH MATERIALIZED VIEW. No relation may be in both.
	cached, rewritten map[uint32]bool
}

func newWatcher(n *session) *watcher {
	return &watcher{
		source:       n.source,
		conn:         n.catalog,
		ledger:       n.ledger,
		serverID:     n.serverID,
		firstChecked: make(chan struct{}),
		turn:         make(chan struct{}, 1),
		common:       commonState{publication: n.publication},
	}
}

func (w *watcher) takeTurn(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *watcher) endTurn() { <-w.turn }

// close waits until no call uses the connection, and keeps later ones from it.
func (w *watcher) close() {
	w.turn <- struct{}{}
	defer w.endTurn()
	w.period = nil
}

// run checks the catalog after the prober's beats, if anything can have changed. A check costs the server as much as a
// hundred probes, so it passes over a beat where the next is still well within MaxLag.
func (w *watcher) run(ctx context.Context, beats <-chan probe, r *receiver) error {
	leastPause := min(w.source.cfg.MaxLag/2, longestBeat)
	var shownAt time.Time // the last beat up to which the schema is known
	var checked probe     // the beat before the last check
	for {
		var beat probe
		select {
		case beat = <-beats:
		case <-ctx.Done():
			return ctx.Err()
		}
		if beat.snapshot.ended() == checked.snapshot.ended() && time.Since(checked.sent) < idleCheck {
			w.source.listeners.schemaCaughtUp(beat.sent)
			shownAt = beat.sent
			continue
		}
		if beat.sent.Sub(shownAt) < leastPause {
			continue
		}
		position := w.ledger.reached()
		if err := w.check(ctx); err != nil {
			return err
		}
		if err := r.acknowledge(position); err != nil {
			return err
		}
		checked = beat
		shownAt = beat.sent
	}
}

func (w *watcher) check(ctx context.Context) error {
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer w.endTurn()
	sent := time.Now()
	common, err := readCommon(ctx, w.conn, w.source.cfg.Publication)
	switch {
	case err != nil:
		return err
	case namesTheStream(common.standbyNames):
		return errSynchronous
	case common.publication != w.common.publication:
		return errPublicationChanged
	}
	same, err := w.objectsAreSame(ctx)
	if err != nil {
		return err
	}
	isFirst := w.period == nil
	if isFirst || !same || common != w.common {
		w.common = common
		w.beginPeriod()
	}
	w.source.listeners.schemaCaughtUp(sent)
	if isFirst {
		close(w.firstChecked)
	}
	return nil
}

func (w *watcher) objectsAreSame(ctx context.Context) (bool, error) {
	objects := slices.Collect(maps.Keys(w.objects))
	states, err := readObjects(ctx, w.conn, objects)
	if err != nil {
		return false, err
	}
	read := time.Now()
	for i, now := range states {
		o := objects[i]
		before := w.objects[o]
		if now == before {
			continue
		}
		switch {
		case now.definition != before.definition:
			return false, nil
		case w.ledger.catchUp(ctx, read) && now.writer == formatID(w.ledger.truncatedBy(o.Relation)):
			// A TRUNCATE evicts all that was read from its table, so it does not matter what else the new xmin hides.
		case w.cached[o.Relation]:
			return false, nil
		default:
			w.rewritten[o.Relation] = true
		}
		w.objects[o] = now
	}
	return true, nil
}

func (w *watcher) beginPeriod() {
	w.period = &changes.Period{Server: w.serverID, Publication: w.source.cfg.Publication, MaxLag: w.source.cfg.MaxLag}
	w.began = time.Now()
	w.objects = map[changes.Object]objectState{}
	w.cached = map[uint32]bool{}
	w.rewritten = map[uint32]bool{}
	w.ledger.watchNothing()
	w.source.listeners.begin(w.period)
}

// watch is changes.Source's Watch.
func (w *watcher) watch(ctx context.Context, p *changes.Period, objects changes.Objects) error {
	if err := w.takeTurn(ctx); err != nil {
		return err
	}
	defer w.endTurn()
	if p == nil || p != w.period {
		return errPeriodOver
	}
	added := changes.NotIn(w.objects, objects)
	if len(w.objects)+len(added) > maxWatched {
		if time.Since(w.began) > renewAfter && len(added) <= maxWatched {
			w.beginPeriod()
		}
		return errTooManyWatched
	}
	// A statement that is cancelled takes its connection with it, and so the session.
	states, err := readObjects(context.WithoutCancel(ctx), w.conn, added)
	if err != nil {
		return fmt.Errorf("walcollapse: reading the catalog: %w", err)
	}
	for i, state := range states {
		w.objects[added[i]] = state
	}
	w.ledger.watch(objects.Relations)
	if objects.Uncached {
		return nil
	}
	return w.noteCached(objects.Relations)
}

// noteCached ends the Period if the plan may have been made during a change that has since been undone.
func (w *watcher) noteCached(relations []uint32) error {
	for _, id := range relations {
		if w.rewritten[id] {
			w.beginPeriod()
			return errPeriodOver
		}
		w.cached[id] = true
	}
	return nil
}
