package sqlcollapse

import (
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

// An Option says how old an answer may be. With none, a call sees the writes made through its sql.DB.
// Where options disagree, the stricter level and the shorter duration win.
type Option struct{ f engine.Freshness }

// Strict accepts only a query that was sent after the call began, so the answer is never older than the bare
// driver's would be, whoever wrote.
func Strict() Option { return Option{engine.Strict()} }

// Relaxed accepts any in-flight query, even one sent before the caller's own write.
func Relaxed() Option { return Option{engine.Relaxed()} }

// MaxAge caches a successful result, and accepts a cached one for d after it arrived. It implies [Relaxed]:
// only a write that has one of the read's tags evicts it. See [WithTags].
func MaxAge(d time.Duration) Option { return Option{engine.Within(engine.MaxAge, d)} }

// StaleWhileRevalidate accepts a cached result for d after its [MaxAge] has ended, while one query refreshes
// it in the background. It implies [Relaxed].
func StaleWhileRevalidate(d time.Duration) Option {
	return Option{engine.Within(engine.StaleWhileRevalidate, d)}
}

// StaleIfError accepts a cached result for d after its [MaxAge] has ended, if the database is unavailable.
// It implies [Relaxed].
func StaleIfError(d time.Duration) Option { return Option{engine.Within(engine.StaleIfError, d)} }

// Local keeps a read's results out of the fleet, for a query that is cheaper than two trips to that. Forgetting
// still reaches it. It says nothing about age, so [Config].Defaults apply if it is the only option.
func Local() Option { return Option{engine.Local()} }

func freshnessOf(opts []Option) (f engine.Freshness) {
	for i := range opts {
		f.Tighten(&opts[i].f)
	}
	return f
}
