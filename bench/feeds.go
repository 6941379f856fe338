package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sqlcollapse/sqlcollapse"
)

// This workload shows how near the change stream comes to evicting only the results that have really changed. Requests
// come one at a time, so that a bare handle can check each answer, and the ideal is exact.

var (
	readsSaved    = metric{"reads saved", share}
	timeSaved     = metric{"their time", share}
	netTimeSaved  = metric{"less the stream's", share}
	ownPerRequest = metric{"its statements/request", number}
)

// A feedsContender is one way to run the feed reader.
type feedsContender struct {
	name        string
	open        func(*feedsPlayer) error // sets its db
	takesAdvice bool
	rewrite     func(query string) string // may be nil
}

func feeds(s size) workload {
	users, requests := s.count(100), s.count(1000)
	w := workload{
		name:    "stream-feeds",
		title:   fmt.Sprintf("%s requests to a feed reader, whose lists join five tables; each sets last_login_at, and a third write", commas(requests)),
		rounds:  3,
		metrics: []metric{readsSaved, timeSaved, netTimeSaved, ownPerRequest},
		base:    "ideal",
		streams: true,
		prepare: func(c *client) turn { return c.play },
	}
	for _, c := range []feedsContender{
		{name: w.base, open: (*feedsPlayer).openIdeal},
		{name: "sqlcollapse-default", open: (*feedsPlayer).openStream},
		{name: "sqlcollapse-advised", open: (*feedsPlayer).openStream, takesAdvice: true},
		{name: "sqlcollapse-owner-joins", open: (*feedsPlayer).openStream, takesAdvice: true, rewrite: ownerInJoins},
	} {
		w.contenders = append(w.contenders, c.contender(users, requests))
	}
	return w
}

func (fc feedsContender) contender(users, requests int) contender {
	return contender{name: fc.name, connect: func(_ workload, pg *postgres) (*client, error) {
		site, err := newFeedsSite(pg, users)
		if err != nil {
			return nil, err
		}
		p := &feedsPlayer{feedsContender: fc, feedsSite: site, traffic: newFeedsTraffic(users), requests: requests}
		if err := fc.open(p); err != nil {
			return nil, errors.Join(err, site.close())
		}
		c := &client{close: site.close, play: p.turn}
		if fc.takesAdvice {
			if c.note, err = p.takeAdvice(users); err != nil {
				return nil, errors.Join(err, site.close())
			}
		}
		return c, nil
	}}
}

// A feedsPlayer sends one contender its requests.
type feedsPlayer struct {
	feedsContender
	*feedsSite
	traffic  *feedsTraffic
	requests int // in a turn

	db    *sql.DB
	ideal map[string]string // the last rows of each read; nil for the other contenders

	mu       sync.Mutex
	remedies []string // that events have given, each once
}

func (p *feedsPlayer) openIdeal() (err error) {
	if p.db, err = sql.Open("pgx", p.dsn); err != nil {
		return err
	}
	p.closers = append(p.closers, p.db)
	p.ideal = map[string]string{}
	return nil
}

func (p *feedsPlayer) openStream() error {
	stream, err := startStream(p.dsn)
	if err != nil {
		return err
	}
	p.closers = append(p.closers, stream)
	return p.openHandle(sqlcollapse.Config{Changes: stream})
}

func (p *feedsPlayer) openHandle(cfg sqlcollapse.Config) (err error) {
	if p.db, err = sqlcollapse.Open("pgx", p.dsn, cfg); err != nil {
		return err
	}
	p.closers = append(p.closers, p.db)
	return nil
}

func (p *feedsPlayer) turn() (sample, error) {
	if err := p.resetCounts(); err != nil {
		return nil, err
	}
	if err := p.play(p.traffic, p.requests); err != nil {
		return nil, err
	}
	checked, executed, own, err := p.counts()
	return sample{
		readsSaved:    1 - executed.calls/checked.calls,
		timeSaved:     1 - executed.time/checked.time,
		netTimeSaved:  1 - (executed.time+own.time)/checked.time,
		ownPerRequest: own.calls / float64(p.requests),
	}, err
}

func (p *feedsPlayer) play(traffic *feedsTraffic, requests int) error {
	for range requests {
		for _, c := range traffic.request() {
			if err := p.send(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *feedsPlayer) send(c feedsCall) error {
	if !c.isRead() {
		_, err := p.db.Exec(c.query, c.args...)
		return err
	}
	if p.rewrite != nil {
		c.query = p.rewrite(c.query)
	}
	want, err := rowsAsText(p.checker, c)
	if err != nil {
		return err
	}
	if p.ideal != nil {
		key := fmt.Sprint(c)
		if last, found := p.ideal[key]; found && last == want {
			return nil
		}
		p.ideal[key] = want
	}
	got, err := rowsAsText(p.db, c)
	if err == nil && got != want {
		err = fmt.Errorf("wrong rows for %v: got\n%swant\n%s", c, got, want)
	}
	return err
}

// takeAdvice does what an operator would: it lets traffic run, and runs each remedy that turns up, until none does.
func (p *feedsPlayer) takeAdvice(users int) (note string, _ error) {
	connector, _ := sqlcollapse.ConnectorOf(p.db)
	defer connector.Subscribe(p.noteRemedy)()
	traffic := newFeedsTraffic(users)
	traffic.lastID *= 2 // apart from those of the measured requests
	var ran []string
	for taken := 0; ; {
		if err := p.play(traffic, p.requests/4); err != nil {
			return "", err
		}
		p.mu.Lock()
		fresh := p.remedies[taken:]
		p.mu.Unlock()
		if len(fresh) == 0 {
			return strings.Join(ran, " "), nil
		}
		taken += len(fresh)
		for line := range strings.Lines(strings.Join(fresh, "\n")) { // CONCURRENTLY needs a statement to itself
			if strings.HasPrefix(line, "--") {
				continue
			}
			if _, err := p.checker.Exec(line); err != nil {
				return "", fmt.Errorf("%s: %w", line, err)
			}
			ran = append(ran, strings.TrimSpace(line))
		}
	}
}

func (p *feedsPlayer) noteRemedy(_ context.Context, e sqlcollapse.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.Stream.EvictedBy != "" && e.Stream.Remedy != "" && !slices.Contains(p.remedies, e.Stream.Remedy) {
		p.remedies = append(p.remedies, e.Stream.Remedy)
	}
}
