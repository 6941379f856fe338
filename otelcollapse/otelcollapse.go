// Package otelcollapse reports the work of a [sqlcollapse.Connector] to OpenTelemetry: its Stats as metrics,
// how long its calls took as a histogram, and each call's outcome on the caller's span. The manual's
// observing.md lists the names.
//
// Of an error it records only the type and the database's code. It records no argument, scope, tag, literal or comment.
package otelcollapse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/sqlcollapse/sqlcollapse"
)

const scopeName = "github.com/sqlcollapse/sqlcollapse/otelcollapse"

const (
	outcomeKey        = attribute.Key("sqlcollapse.outcome")
	nameKey           = attribute.Key("sqlcollapse.statement.name")
	reasonKey         = attribute.Key("sqlcollapse.reason")
	detailKey         = attribute.Key("sqlcollapse.detail")
	waitersKey        = attribute.Key("sqlcollapse.waiters")
	shareableKey      = attribute.Key("sqlcollapse.shareable")
	missedEvictionKey = attribute.Key("sqlcollapse.missed_eviction")
	divergedKey       = attribute.Key("sqlcollapse.diverged")
	inconclusiveKey   = attribute.Key("sqlcollapse.inconclusive")
	limitKey          = attribute.Key("sqlcollapse.pool.limit")
)

// Config says where to report, and under which name. The zero value works.
type Config struct {
	// MeterProvider gets the metrics. Nil means otel.GetMeterProvider().
	MeterProvider metric.MeterProvider

	// PoolName is every metric's db.client.connection.pool.name. Each Connector of a process needs its own.
	// Empty means "default".
	PoolName string

	// Attributes, such as db.system.name, are added to every metric.
	Attributes []attribute.KeyValue

	// MaxStatementNames, if positive, splits sqlcollapse.call.duration by sqlcollapse.statement.name, which is
	// from sqlc's comment "-- name: GetUser :one". So many names get series of their own, in the order in which
	// they first run. Later ones count as "(other)", and statements with no name as "(unnamed)".
	MaxStatementNames int
}

// A Source is what is reported on: a [*sqlcollapse.Connector], or a *pgxcollapse.Pool.
type Source interface {
	Stats() sqlcollapse.Stats
	Subscribe(func(context.Context, sqlcollapse.Event)) (cancel func())
}

// Register reports on c until unregister is called. Until then the MeterProvider keeps c alive, closed or not.
func Register(c Source, cfg Config) (unregister func() error, err error) {
	if v := reflect.ValueOf(c); c == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return nil, errors.New("otelcollapse: the Connector is nil: sqlcollapse.ConnectorOf finds one only if " +
			"sqlcollapse is the outermost driver of the sql.DB")
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	meter := cfg.MeterProvider.Meter(scopeName, metric.WithSchemaURL(semconv.SchemaURL))
	pool := semconv.DBClientConnectionPoolName(cmp.Or(cfg.PoolName, "default"))
	common := append(labels{pool}, cfg.Attributes...)

	calls, err := newCalls(meter, common, cfg.MaxStatementNames)
	if err != nil {
		return nil, fmt.Errorf("otelcollapse: %w", err)
	}
	registration, err := observeStats(meter, common, c.Stats)
	if err != nil {
		return nil, fmt.Errorf("otelcollapse: %w", err)
	}
	cancel := c.Subscribe(calls.record)
	return sync.OnceValue(func() error {
		cancel()
		return registration.Unregister()
	}), nil
}

// labels are the attributes that all of a Connector's metrics have.
type labels []attribute.KeyValue

func (l labels) with(more ...attribute.KeyValue) metric.MeasurementOption {
	return metric.WithAttributeSet(attribute.NewSet(slices.Concat(l, more)...))
}
