package walcollapse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
)

// A session is one slot and its connections. Any error ends it, and nothing carries over to the next.
//
// Three goroutines run in it, each on a connection of its own, so that a long look at the catalog delays no caller:
//   - The receiver decodes committed transactions, and gives them to the ledger.
//   - The prober asks the server what queries can see, so that the ledger can pass transactions on to the listeners.
//   - The watcher looks for changes of the schema, which are not streamed.
type session struct {
	source                       *source
	replication, probes, catalog *conn
	serverID                     string
	publication                  string // its publicationState, from before the wait for open transactions

	ledger  *ledger
	watcher *watcher
}

// follow runs one session, and returns how long it followed and why it ended.
func (s *source) follow(ctx context.Context, openWait time.Duration) (time.Duration, error) {
	n := &session{source: s, ledger: newLedger(&s.listeners, s.cfg.MaxLag)}
	defer n.close()
	if err := n.connect(ctx); err != nil {
		return 0, err
	}
	if err := n.startReplication(ctx, openWait); err != nil {
		return 0, err
	}
	start := time.Now()
	err := n.run(ctx)
	return time.Since(start), err
}

func (n *session) close() {
	n.replication.close()
	n.probes.close()
	n.catalog.close()
}

// connect opens the connections, or returns all that is wrong with the server.
func (n *session) connect(ctx context.Context) (err error) {
	if n.probes, err = n.open(ctx, false); err != nil {
		return err
	}
	found, err := inspect(ctx, n.probes, n.source.cfg.Publication)
	if err != nil {
		return err
	}
	n.publication = found.publication
	full, err := lackOfRoom(ctx, n.probes, reserve+1)
	if err != nil {
		return err
	}
	if len(full) > 0 {
		return allOf(append(found.problems, full...))
	}
	// Hosted servers have their own ways to grant the right, so only trying tells.
	n.replication, err = n.open(ctx, true)
	if hasCode(err, insufficientPrivilege) {
		found.problems = append(found.problems, noRight(found.role))
	}
	if len(found.problems) > 0 {
		return allOf(found.problems)
	}
	if err != nil {
		return err
	}
	n.catalog, err = n.open(ctx, false)
	return err
}

// open returns a connection to the same server as the session's others.
func (n *session) open(ctx context.Context, replication bool) (*conn, error) {
	c, err := n.source.connect(ctx, replication)
	if err != nil {
		return nil, whyRefused(err, n.source.server.User)
	}
	id, err := identify(ctx, c)
	if err == nil && n.serverID != "" && id != n.serverID {
		err = errPooler
	}
	if err != nil {
		c.close()
		return nil, err
	}
	n.serverID = id
	return c, nil
}

// startReplication returns once every commit is either visible or going to be streamed.
func (n *session) startReplication(ctx context.Context, openWait time.Duration) error {
	slot := "sqlcollapse_" + strings.ToLower(rand.Text())
	waiting, cancel := context.WithTimeout(ctx, openWait)
	defer cancel()
	err := n.createSlot(waiting, slot)
	if err == nil {
		err = n.outlastOpenTransactions(waiting)
	}
	if err != nil && waiting.Err() != nil {
		return errOpenTransactions
	}
	if err != nil {
		return err
	}

	ctx, cancel = context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	n.source.statements.Add(1)
	return pglogrepl.StartReplication(ctx, n.replication.PgConn, slot, 0, pglogrepl.StartReplicationOptions{
		// With messages, the transactions that have only a message are streamed too. See ledger.hasAll.
		PluginArgs: []string{"proto_version '1'", "messages 'true'", fmt.Sprintf(`publication_names '"%s"'`, n.source.cfg.Publication)},
	})
}

func (n *session) createSlot(ctx context.Context, name string) error {
	// A server that waits for open transactions would not notice that this process has died, and would keep the slot. The
	// check starts with the statement after the one that sets it. On Windows the server refuses the setting.
	const checkClient = `SELECT /* walcollapse */ set_config('client_connection_check_interval', '1s', false)`
	for range 2 {
		_, _ = n.replication.askOnce(ctx, checkClient)
	}
	n.source.statements.Add(1)
	options := pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"}
	if _, err := pglogrepl.CreateReplicationSlot(ctx, n.replication.PgConn, name, "pgoutput", options); err != nil {
		return err
	}
	// Processes that start together have all seen the same room.
	full, err := lackOfRoom(ctx, n.probes, reserve)
	return errors.Join(err, allOf(full))
}

// outlastOpenTransactions waits for the commits from before the slot, which can be neither streamed nor visible yet.
func (n *session) outlastOpenTransactions(ctx context.Context) error {
	// The message shows at once whether the role may send one.
	row, err := n.probes.askRow(ctx, `SELECT /* walcollapse */ pg_current_xact_id(), `+emitMessage)
	if err != nil {
		return err
	}
	fresh, err := strconv.ParseUint(row[0], 10, 64)
	if err != nil {
		return err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		p, err := takeProbe(ctx, n.probes)
		if err != nil || p.snapshot.xmin > fresh {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run follows until the first error.
func (n *session) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	n.watcher = newWatcher(n)
	receiver := newReceiver(n)
	beats := make(chan probe, 1)
	prober := &prober{conn: n.probes, ledger: n.ledger, maxLag: n.source.cfg.MaxLag, beats: beats}

	n.source.session.Store(n)
	var running sync.WaitGroup
	running.Go(func() { fail(receiver.run(ctx)) })
	running.Go(func() { fail(prober.run(ctx)) })
	running.Go(func() { fail(n.watcher.run(ctx, beats, receiver)) })

	if closedBefore(ctx, n.ledger.firstCaughtUp) && closedBefore(ctx, n.watcher.firstChecked) {
		n.source.health.follow()
	}
	<-ctx.Done()

	n.source.session.Store(nil)
	n.ledger.close()
	running.Wait()
	n.watcher.close()
	n.source.listeners.begin(nil)
	n.source.restarts.Add(1)
	n.source.health.stopFollowing()
	return context.Cause(ctx)
}

// closedBefore waits, and reports whether c was closed before ctx ended.
func closedBefore(ctx context.Context, c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}
