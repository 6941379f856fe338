package walcollapse

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pglogrepl"
)

const (
	// The stream catches up unasked this many times in MaxLag, and at least once in longestBeat.
	beatsPerMaxLag = 3
	longestBeat    = time.Second

	// gathering is how long a commit waits for a probe that it can share, with other commits or with its own writer.
	gathering = 3 * time.Millisecond

	// grace is how long the stream gets to catch up by itself, before a logical message makes the server flush its WAL.
	grace = time.Millisecond

	// Each message costs the server a transaction id and a flush, so there are at most 100 a second, after a burst.
	messageInterval = 10 * time.Millisecond
	messageBurst    = 50

	// giveUpAfter is how far the stream may be behind, beyond MaxLag. A new slot skips what it has not read, and frees that WAL.
	giveUpAfter = time.Minute

	emitMessage = `pg_logical_emit_message(true, 'sqlcollapse', '')`
)

var errTooFarBehind = errors.New("the stream has fallen more than a minute behind")

// A probe is what queries could see just after some moment.
type probe struct {
	sent     time.Time
	snapshot snapshot
	inserted pglogrepl.LSN // the commits that snapshot shows are all before this
	flushed  pglogrepl.LSN
}

func (p probe) shows(xid uint32) bool { return !p.sent.IsZero() && p.snapshot.shows(xid) }

func takeProbe(ctx context.Context, c *conn) (probe, error) {
	p := probe{sent: time.Now()}
	// The snapshot is the statement's, and so is taken before the positions are read.
	row, err := c.askRow(ctx, `SELECT /* walcollapse */ pg_current_snapshot(), pg_current_wal_insert_lsn(), pg_current_wal_flush_lsn()`)
	if err != nil {
		return p, err
	}
	p.snapshot, err = parseSnapshot(row[0])
	err = errors.Join(err, p.inserted.Scan(row[1]), p.flushed.Scan(row[2]))
	return p, err
}

// A prober sends the probes and the logical messages that the ledger needs, as few as it can.
type prober struct {
	conn   *conn
	ledger *ledger
	maxLag time.Duration
	beats  chan<- probe // gets the probes that are sent unasked, if it has room

	started     time.Time
	nextBeat    time.Time
	nextMessage time.Time // when one would be due if they came at even intervals
}

func (p *prober) run(ctx context.Context) error {
	p.started = time.Now()
	p.nextBeat = p.started
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		next, err := p.step(ctx)
		if err != nil {
			return err
		}
		wait := time.Until(next)
		if wait <= 0 {
			continue
		}
		timer.Reset(wait)
		select {
		case <-timer.C:
		case <-p.ledger.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// step sends what is due, and returns when to look again.
func (p *prober) step(ctx context.Context) (next time.Time, err error) {
	needs := p.ledger.needs(p.maxLag)
	now := time.Now()
	if now.Sub(later(needs.caughtUp, p.started)) > p.maxLag+giveUpAfter {
		return now, errTooFarBehind
	}
	probeAt := earlier(needs.probeAt, p.nextBeat)
	if isDue(needs.messageAt, now) {
		allowedAt := p.nextMessage.Add(-messageBurst * messageInterval)
		if !now.Before(allowedAt) {
			return now, p.sendMessage(ctx)
		}
		p.ledger.refuse(allowedAt)
		needs.messageAt = allowedAt
	}
	if isDue(probeAt, now) {
		return now, p.sendProbe(ctx)
	}
	return earlier(probeAt, needs.messageAt), nil
}

func (p *prober) sendProbe(ctx context.Context) error {
	answer, err := takeProbe(ctx, p.conn)
	if err != nil {
		return err
	}
	p.ledger.probed(answer)
	if !answer.sent.Before(p.nextBeat) {
		p.nextBeat = answer.sent.Add(min(p.maxLag/beatsPerMaxLag, longestBeat))
		select {
		case p.beats <- answer:
		default:
		}
	}
	return nil
}

// sendMessage commits a transaction, so that all the WAL before it is flushed and then streamed.
func (p *prober) sendMessage(ctx context.Context) error {
	p.nextMessage = later(p.nextMessage, time.Now()).Add(messageInterval)
	row, err := p.conn.askRow(ctx, `SELECT /* walcollapse */ `+emitMessage)
	if err != nil {
		return err
	}
	position, err := pglogrepl.ParseLSN(row[0])
	if err != nil {
		return err
	}
	p.ledger.noteFlushed(position)
	return nil
}

// needs is what a ledger wants of the prober. A zero time means never.
type needs struct {
	probeAt, messageAt time.Time
	caughtUp           time.Time
}

func (l *ledger) needs(maxLag time.Duration) needs {
	l.mu.Lock()
	defer l.mu.Unlock()
	n := needs{caughtUp: l.settled.sent}
	switch {
	case !l.first.IsZero() && !l.latest.sent.After(l.last):
		n.probeAt = l.first
	case l.heldSince.After(l.latest.sent):
		n.probeAt = l.heldSince.Add(gathering)
	case !l.heldSince.IsZero():
		// The longer that a commit has stayed invisible, the less often it is asked about.
		n.probeAt = l.latest.sent.Add(max(gathering, l.latest.sent.Sub(l.heldSince)/4))
	}
	for _, p := range l.pending {
		if p.inserted <= l.flushed {
			continue
		}
		n.messageAt = p.sent.Add(grace)
		if l.first.IsZero() {
			// Nobody waits, so the next commit may yet do it in time.
			n.messageAt = later(n.messageAt, l.settled.sent.Add(maxLag/2))
		}
		break
	}
	return n
}

func (l *ledger) noteFlushed(position pglogrepl.LSN) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushed = max(l.flushed, position)
}

func isDue(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// earlier takes a zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
