package otelcollapse

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sqlcollapse/sqlcollapse"
)

// calls records each Event in the histogram and on the caller's span.
type calls struct {
	duration metric.Float64Histogram
	common   labels
	names    names
	options  sync.Map // from series to []metric.RecordOption, which would otherwise be built for each call
}

// A series is the attributes that tell one line of the histogram from another.
type series struct {
	outcome    sqlcollapse.Outcome
	errorType  string
	statusCode string
	name       string
}

func newCalls(meter metric.Meter, common labels, maxNames int) (*calls, error) {
	duration, err := meter.Float64Histogram("sqlcollapse.call.duration", metric.WithUnit("s"),
		metric.WithDescription("How long marked calls waited for their answer."),
		metric.WithExplicitBucketBoundaries(0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10))
	return &calls{duration: duration, common: common, names: names{max: maxNames}}, err
}

func (c *calls) record(ctx context.Context, e sqlcollapse.Event) {
	s := series{outcome: e.Outcome, name: c.names.label(e.Name)}
	if e.Err != nil {
		s.errorType = errorType(e.Err)
		s.statusCode = statusCode(e.Err)
	}
	options, ok := c.options.Load(s)
	if !ok {
		options, _ = c.options.LoadOrStore(s, []metric.RecordOption{c.common.with(s.attributes()...)})
	}
	c.duration.Record(ctx, e.Duration.Seconds(), options.([]metric.RecordOption)...)

	if span := trace.SpanFromContext(ctx); span.IsRecording() {
		s.name = e.Name // a span has no cardinality to bound
		annotate(span, &e, s)
	}
}

func (s series) attributes() []attribute.KeyValue {
	attrs := []attribute.KeyValue{outcomeKey.String(string(s.outcome))}
	if s.name != "" {
		attrs = append(attrs, nameKey.String(s.name))
	}
	if s.errorType != "" {
		attrs = append(attrs, semconv.ErrorTypeKey.String(s.errorType))
	}
	if s.statusCode != "" {
		attrs = append(attrs, semconv.DBResponseStatusCode(s.statusCode))
	}
	return attrs
}

// annotate puts the details in an event, because a span may cover many queries and an attribute cannot be
// unset. The span's status is for its owner to set.
func annotate(span trace.Span, e *sqlcollapse.Event, s series) {
	attrs := append(s.attributes(), semconv.DBQueryText(e.Statement))
	if e.Reason != "" {
		attrs = append(attrs, reasonKey.String(string(e.Reason)))
	}
	if e.Detail != "" {
		attrs = append(attrs, detailKey.String(e.Detail))
	}
	if e.Waiters > 0 {
		attrs = append(attrs, waitersKey.Int(e.Waiters))
	}
	if e.Shareable {
		attrs = append(attrs, shareableKey.Bool(true))
	}
	if e.Diverged {
		attrs = append(attrs, divergedKey.Bool(true))
	}
	if e.MissedEviction != nil {
		attrs = append(attrs, missedEvictionKey.Bool(true))
	}
	if e.Inconclusive {
		attrs = append(attrs, inconclusiveKey.Bool(true))
	}
	span.SetAttributes(outcomeKey.String(string(e.Outcome)))
	span.AddEvent("sqlcollapse.query", trace.WithAttributes(attrs...))
}
