package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// The workloads that show what the change stream costs. feeds.go shows what it saves.

// The stream does not carry the changes of products, which is unlogged.
const (
	publishProducts = `
		CREATE TABLE published (LIKE products INCLUDING ALL);
		INSERT INTO published SELECT id, 0, name FROM products WHERE id < 2000;
		ANALYZE published;
		CREATE PUBLICATION sqlcollapse FOR TABLE published`
	unpublishProducts = "DROP PUBLICATION sqlcollapse; DROP TABLE published"
	publishedQuery    = "SELECT id, version, name FROM published WHERE id = $1"

	streamWait = time.Minute // for the stream to start, and then to cache a result
)

var (
	oursStream       = following("sqlcollapse-stream", sqlcollapse.Config{}, allow())
	oursStreamStrict = following("sqlcollapse-stream-strict", sqlcollapse.Config{}, allow(sqlcollapse.Strict()))

	shownP99 = metric{"write shows, p99", nanoseconds}
	shownP50 = metric{"p50", nanoseconds}
)

// following returns a contender with a stream of its own.
func following(name string, cfg sqlcollapse.Config, mark func(context.Context) context.Context) contender {
	return contender{name: name, connect: func(w workload, pg *postgres) (*client, error) {
		stream, err := startStream(pg.config.ConnString())
		if err != nil {
			return nil, err
		}
		cfg.Changes = stream
		c, err := w.connect(contender{open: openWith(cfg), mark: mark}, pg)
		if err != nil {
			return nil, errors.Join(err, stream.Close())
		}
		c.close = func() error { return errors.Join(c.db.Close(), stream.Close()) }
		c.follows = true
		return c, nil
	}}
}

func startStream(dsn string) (*walcollapse.Stream, error) {
	stream, err := walcollapse.New(dsn, walcollapse.Config{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), streamWait)
	defer cancel()
	if err := stream.Ready(ctx); err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return stream, nil
}

func onPublished(w workload) workload {
	w.streams = true
	w.query = publishedQuery
	w.before, w.after = publishProducts, unpublishProducts
	return w
}

// untilCached repeats call until the stream has answered it, if the client has one. A statement is explained in the
// background, so that takes some calls at first.
func (c *client) untilCached(call func() error) error {
	if !c.follows {
		return call()
	}
	connector, _ := sqlcollapse.ConnectorOf(c.db)
	hits := connector.Stats().Stream.Hits
	for start := time.Now(); connector.Stats().Stream.Hits == hits; {
		if time.Since(start) > streamWait {
			return fmt.Errorf("the stream caches nothing: %+v", connector.Stats().Stream)
		}
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) cacheProduct(id int64) error {
	return c.untilCached(func() error {
		_, err := c.get(context.Background(), id)
		return err
	})
}

func streamHit(s size) workload {
	w := onPublished(kept(s))
	w.name, w.title = "stream-hit", "a result kept by MaxAge or by the change stream, for "+commas(s.count(serialKeys))+" keys in turn"
	w.contenders, w.base = []contender{bare, oursKept, oursStream, oursStreamStrict}, oursKept.name
	w.targets = []target{compared(oursStream, oursKept, timePerCall, atMost, 1.3)}
	fillAndTime := w.prepare
	w.prepare = func(c *client) turn {
		timed := fillAndTime(c)
		return func() (sample, error) {
			if err := c.cacheProduct(0); err != nil {
				return nil, err
			}
			return timed()
		}
	}
	return w
}

// streamDistinct gives each read an argument that no other has had.
func streamDistinct(s size) workload {
	const clients = 64
	all := sqlcollapse.Config{Mode: sqlcollapse.ModeAll}
	without, with := contender{name: "sqlcollapse-all", open: openWith(all)}, following("sqlcollapse-all-stream", all, nil)
	return onPublished(workload{
		name:       "stream-distinct",
		title:      fmt.Sprintf("%d clients in ModeAll whose reads never repeat, with the change stream and without", clients),
		rounds:     61,
		contenders: []contender{without, with},
		metrics:    []metric{throughput, allocsPerCall, bytesPerCall, executionsPerRead},
		base:       without.name,
		targets:    []target{compared(with, without, throughput, atLeast, 0.95)},
		prepare: func(c *client) turn {
			var serial atomic.Int64
			read := func(n int64) error {
				var p product
				id := n % serialKeys
				err := c.db.QueryRow(publishedQuery+" AND version <= $2", id, n).Scan(&p.id, &p.version, &p.name)
				if err != nil {
					return err
				}
				return p.check(id)
			}
			steps := slices.Repeat([]func() error{func() error { return read(serial.Add(1)) }}, clients)
			planned := false
			return func() (sample, error) {
				if !planned { // only once, since each hit makes the handle cache more
					planned = true
					if err := c.untilCached(func() error { return read(0) }); err != nil {
						return nil, err
					}
				}
				watch := c.stopwatch()
				calls, err := loop(s.time(100*time.Millisecond), steps)
				return watch.stop(calls), err
			}
		},
	})
}

func streamLag(s size) workload {
	writes := s.count(400)
	return onPublished(workload{
		name:       "stream-lag",
		title:      fmt.Sprintf("from another program's commit until a cached read shows it, %d times", writes),
		rounds:     5,
		contenders: []contender{bare, oursStream},
		metrics:    []metric{shownP99, shownP50},
		base:       bare.name,
		targets:    []target{capped(oursStream, shownP99, float64(10*time.Millisecond))},
		prepare: func(c *client) turn {
			return func() (_ sample, err error) {
				lags := make([]float64, writes)
				for i := range lags {
					if lags[i], err = c.timeToShow(int64(i)); err != nil {
						return nil, err
					}
				}
				slices.Sort(lags)
				return sample{shownP99: quantile(lags, 0.99), shownP50: quantile(lags, 0.5)}, nil
			}
		},
	})
}

// timeToShow has a product cached, changes it through a bare handle, and reads it until it has changed.
func (c *client) timeToShow(id int64) (float64, error) {
	if err := c.cacheProduct(id); err != nil {
		return 0, err
	}
	var version int64
	err := c.admin.QueryRow("UPDATE published SET version = version + 1 WHERE id = $1 RETURNING version", id).Scan(&version)
	if err != nil {
		return 0, err
	}
	for start := time.Now(); time.Since(start) < streamWait; time.Sleep(100 * time.Microsecond) {
		p, err := c.get(context.Background(), id)
		if err != nil || p.version == version {
			return float64(time.Since(start)), err
		}
	}
	return 0, fmt.Errorf("a write to product %d does not show", id)
}
