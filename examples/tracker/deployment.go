package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

// secret is common to all deployments. They have one Redis, and an instance that meets another secret there caches nothing.
var secret = rand.Text()

// A deployment is the service's instances, its worker and a database that nothing else uses.
type deployment struct {
	servers   *servers
	database  string
	target    load.Target
	instances []*process
	setupSQL  string // what the change stream needed
}

// A measurement is what a load cost one deployment.
type measurement struct {
	load.Result
	setupSQL   string
	statements []statement
	cpu        time.Duration // of the instances, from start to exit
	missed     []sqlcollapse.MissedEviction
}

func (s *servers) deploy(ctx context.Context, v variant, o options) (*deployment, error) {
	s.databases++
	d := &deployment{servers: s, database: fmt.Sprint(v, s.databases)}
	dsn, err := s.newDatabase(ctx, d.database)
	if err != nil {
		return nil, err
	}
	db, err := openBareSQL(dsn)
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { db.Close() })
	d.target.Worker = service.NewSQLStore(db)

	settings := instanceSettings{Variant: v, Pgx: o.pgx, DropTag: o.dropTag, DSN: dsn, Secret: secret, CheckHits: o.checkHits}
	switch v {
	case wrapped:
		settings.Redis = s.redisAddr()
	case following:
		settings.StreamDSN = s.directDSN(streamRole, d.database)
		if d.setupSQL, err = s.prepareForStream(ctx, d.database); err != nil {
			return nil, err
		}
	}
	if err := resetStatements(ctx, s.admin, d.database); err != nil {
		return nil, err
	}
	for i := range d.target.URLs {
		p, err := startProcess(settings)
		if err != nil {
			return nil, err
		}
		s.t.Cleanup(p.kill)
		d.instances, d.target.URLs[i] = append(d.instances, p), p.url
	}
	return d, nil
}

// play sends the load, and asks the database what it did.
func (d *deployment) play(ctx context.Context, trace load.Trace, done *atomic.Int64) (m measurement, err error) {
	if m.Result, err = load.Run(ctx, trace, d.target, done); err != nil {
		return m, err
	}
	m.setupSQL = d.setupSQL
	m.statements, err = statementsOf(ctx, d.servers.admin, d.database)
	return m, err
}

// stop ends the instances, and returns the CPU time that they used.
func (d *deployment) stop() (cpu time.Duration, err error) {
	for _, p := range d.instances {
		used, stopErr := p.stop()
		cpu, err = cpu+used, errors.Join(err, stopErr)
	}
	return cpu, err
}
