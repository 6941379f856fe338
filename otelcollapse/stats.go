package otelcollapse

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/sqlcollapse/sqlcollapse"
)

// observeStats has meter read one snapshot at each collection.
func observeStats(meter metric.Meter, common labels, stats func() sqlcollapse.Stats) (metric.Registration, error) {
	m := maker{meter: meter}
	var (
		shared   = m.counter("sqlcollapse.call.shared", "{call}", "Calls answered by another call's in-flight query.")
		cached   = m.counter("sqlcollapse.call.cached", "{call}", "Calls answered by a cached result, a stale one included.")
		stale    = m.counter("sqlcollapse.call.stale", "{call}", "Calls answered by a cached result beyond their MaxAge.")
		bypassed = m.counter("sqlcollapse.call.bypassed", "{call}", "Marked calls that ran alone.")
		refused  = m.counter("sqlcollapse.call.refused", "{call}", "Calls that got ErrOverloaded.")
		canceled = m.counter("sqlcollapse.call.canceled", "{call}", "Calls whose context ended while they waited.")
		waiting  = m.level("sqlcollapse.call.waiting", "{call}", "Calls that are waiting for an in-flight query.")

		shareable    = m.counter("sqlcollapse.call.shareable", "{call}", "Observed calls that found an identical one in flight.")
		diverged     = m.counter("sqlcollapse.call.diverged", "{call}", "Executions that show a statement's rows to go by who asks.")
		inconclusive = m.counter("sqlcollapse.call.inconclusive", "{call}", "Observed calls that differed from an overlapping one, as after a write.")

		executed = m.counter("sqlcollapse.flight.executed", "{flight}", "Shareable executions sent to the database.")
		failed   = m.counter("sqlcollapse.flight.failed", "{flight}", "Shareable executions that ended in an error other than ErrTimeout.")
		timedOut = m.counter("sqlcollapse.flight.timed_out", "{flight}", "Shareable executions that outlasted Config.Timeout.")
		active   = m.level("sqlcollapse.flight.active", "{flight}", "In-flight queries, running or queued.")
		oldest   = m.age("sqlcollapse.flight.oldest_age", "The age of the oldest in-flight query.")

		fleetResults = m.counter("sqlcollapse.fleet.results", "{flight}", "Queries answered by another instance.")
		fleetErrors  = m.counter("sqlcollapse.fleet.errors", "{flight}", "Queries that went on without the fleet, which failed.")

		buffer = m.level("sqlcollapse.buffer.usage", "By", "The size of the shared results that are being read.")
		cache  = m.level("sqlcollapse.cache.usage", "By", "The size of the cached results.")
		missed = m.counter("sqlcollapse.cache.missed_evictions", "{result}", "Cached results whose rows changed though nothing evicted them.")

		conns    = m.level("db.client.connection.count", "{connection}", "Real connections, by state.")
		limit    = m.level("db.client.connection.limit", "{connection}", "Pool.MaxOpen, if it is set.")
		waits    = m.counter("sqlcollapse.pool.waits", "{wait}", "Waits for a real connection.")
		waitTime = m.seconds("sqlcollapse.pool.wait_time", "Time spent waiting for real connections.")
		closed   = m.counter("sqlcollapse.pool.closed", "{connection}", "Real connections closed by a limit of the pool.")
	)
	stream := newStreamMetrics(&m)
	if m.err != nil {
		return nil, m.err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s := stats()
		number := func(i metric.Int64Observable, n int64, by ...attribute.KeyValue) {
			o.ObserveInt64(i, n, common.with(by...))
		}
		seconds := func(i metric.Float64Observable, d time.Duration) { o.ObserveFloat64(i, d.Seconds(), common.with()) }

		number(shared, s.Shared)
		number(cached, s.Cached)
		number(missed, s.MissedEvictions)
		number(stale, s.Stale)
		for reason, n := range s.BypassedBy {
			number(bypassed, n, reasonKey.String(string(reason)))
		}
		number(refused, s.Refused)
		number(canceled, s.Canceled)
		number(shareable, s.Shareable)
		number(diverged, s.Diverged)
		number(inconclusive, s.Inconclusive)
		number(waiting, int64(s.Waiters))

		number(executed, s.Executions)
		number(failed, s.Failed)
		number(timedOut, s.TimedOut)
		number(active, int64(s.InFlight))
		seconds(oldest, s.OldestFlight)

		number(fleetResults, s.FleetResults)
		number(fleetErrors, s.FleetErrors)
		number(buffer, s.BufferedBytes)
		number(cache, s.CacheBytes)

		number(conns, int64(s.Pool.InUse), semconv.DBClientConnectionStateUsed)
		number(conns, int64(s.Pool.Idle), semconv.DBClientConnectionStateIdle)
		if s.Pool.MaxOpenConnections > 0 {
			number(limit, int64(s.Pool.MaxOpenConnections))
		}
		number(waits, s.Pool.WaitCount)
		seconds(waitTime, s.Pool.WaitDuration)
		number(closed, s.Pool.MaxIdleClosed, limitKey.String("max_idle"))
		number(closed, s.Pool.MaxIdleTimeClosed, limitKey.String("max_idle_time"))
		number(closed, s.Pool.MaxLifetimeClosed, limitKey.String("max_lifetime"))

		stream.observe(o, common, s.Stream)
		return nil
	}, m.made...)
}

// A maker makes instruments, and collects them and their errors.
type maker struct {
	meter metric.Meter
	made  []metric.Observable
	err   error
}

func (m *maker) note(i metric.Observable, err error) {
	m.made = append(m.made, i)
	m.err = errors.Join(m.err, err)
}

func (m *maker) counter(name, unit, about string) metric.Int64Observable {
	i, err := m.meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(about))
	m.note(i, err)
	return i
}

// level is for an amount that rises and falls, and can be added up over processes.
func (m *maker) level(name, unit, about string) metric.Int64Observable {
	i, err := m.meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(about))
	m.note(i, err)
	return i
}

func (m *maker) seconds(name, about string) metric.Float64Observable {
	i, err := m.meter.Float64ObservableCounter(name, metric.WithUnit("s"), metric.WithDescription(about))
	m.note(i, err)
	return i
}

func (m *maker) age(name, about string) metric.Float64Observable {
	i, err := m.meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(about))
	m.note(i, err)
	return i
}
