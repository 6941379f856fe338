package ctxvalues_test

import (
	"context"
	"net/http"
	"testing"
	"unsafe"

	"github.com/sqlcollapse/sqlcollapse/internal/ctxvalues"
)

type (
	tenantKey  struct{}
	requestKey struct{}
)

var bg = context.Background()

func newKeys() *ctxvalues.Keys { return ctxvalues.NewKeys(func(any) bool { return false }) }

func tenant(value any) context.Context { return context.WithValue(bg, tenantKey{}, value) }

func source(ctx context.Context) *ctxvalues.Source {
	return &ctxvalues.Source{Session: ctx, Statement: ctx}
}

// watching returns a Watch on the values of s, and the context that it gives to session hooks.
func watching(keys *ctxvalues.Keys, s *ctxvalues.Source) (*ctxvalues.Watch, context.Context) {
	w := new(ctxvalues.Watch)
	w.Init(keys, keys.List())
	w.Lend(s)
	forSession, _, _ := w.Contexts(bg)
	return w, forSession
}

func keyOf(keys *ctxvalues.Keys, ctx context.Context) string {
	key, _ := keys.List().Append(nil, source(ctx))
	return string(key)
}

func TestValueCountsOnceAHookHasReadIt(t *testing.T) {
	keys := newKeys()
	if keyOf(keys, tenant("a")) != keyOf(keys, tenant("b")) {
		t.Error("a value that nothing reads keeps calls apart")
	}
	if got := keys.Learn(tenant("a")).Value(tenantKey{}); got != "a" {
		t.Errorf("the hook got %v", got)
	}
	seen := map[string]any{}
	for _, value := range []any{"a", "b", "1", 1, "", nil} {
		key := keyOf(keys, tenant(value))
		if other, ok := seen[key]; ok {
			t.Errorf("%#v and %#v have one key", value, other)
		}
		seen[key] = value
	}
	if keyOf(keys, context.WithValue(tenant("a"), requestKey{}, 7)) != keyOf(keys, tenant("a")) {
		t.Error("another value, which nothing reads, keeps calls apart")
	}
}

func TestKeyIsTheSameInWhateverOrderProcessesLearn(t *testing.T) {
	ctx := context.WithValue(tenant("a"), requestKey{}, 7)
	learning := func(order ...any) string {
		keys := newKeys()
		for _, key := range order {
			keys.Learn(ctx).Value(key)
		}
		return keyOf(keys, ctx)
	}
	if a, b := learning(tenantKey{}, requestKey{}), learning(requestKey{}, tenantKey{}); a != b || a == "" {
		t.Errorf("the keys are %q and %q", a, b)
	}
}

func TestKeysThatNeverCount(t *testing.T) {
	keys := ctxvalues.NewKeys(func(key any) bool { return key == requestKey{} })
	hook := keys.Learn(t.Context())
	hook.Value(requestKey{})
	hook.Value(http.ServerContextKey)
	_, cancel := context.WithCancel(hook) // which asks its parent for a value
	cancel()
	if keys.List().Counts() {
		t.Error("a key counts that is ignored or the standard library's")
	}
}

func TestPointerNeedsAScope(t *testing.T) {
	keys, s := newKeys(), source(tenant(new(string)))
	keys.Learn(bg).Value(tenantKey{})
	if _, verdict := keys.List().Append(nil, s); verdict.Opaque != "ctxvalues_test.tenantKey" {
		t.Errorf("without a scope: %+v", verdict)
	}
	s.SessionScoped = true
	if _, verdict := keys.List().Append(nil, s); verdict.Opaque != "" {
		t.Errorf("with a scope: %+v", verdict)
	}
}

func TestResultUnderANewKeyFitsOnlyEqualValues(t *testing.T) {
	w, hook := watching(newKeys(), source(tenant("a")))
	hook.Value(tenantKey{})
	for value, want := range map[any]bool{"a": true, "b": false, nil: false} {
		if got := w.Findings().Fit(source(tenant(value))); got != want {
			t.Errorf("a's result fits %v: %t", value, got)
		}
	}
}

func TestSessionIsInDoubtOnceItsCallHasLeft(t *testing.T) {
	for name, c := range map[string]struct {
		value any
		sound bool
	}{"plain data": {"a", true}, "a pointer, whose target may be reused": {new(string), false}} {
		w, hook := watching(newKeys(), source(tenant(c.value)))
		hook.Value(tenantKey{})
		if !w.SessionSound() {
			t.Errorf("%s: in doubt while the call waits", name)
		}
		w.Lend(source(tenant(c.value)))
		if w.SessionSound() != c.sound {
			t.Errorf("%s: want sound to be %t after the call has left", name, c.sound)
		}
	}

	w, hook := watching(newKeys(), nil)
	if got := hook.Value(tenantKey{}); got != nil || !w.Blind() || w.SessionSound() {
		t.Errorf("with no call left, the hook got %v, and Blind is %t", got, w.Blind())
	}
}

func TestFrozenValuesOutliveTheirMemory(t *testing.T) {
	keys, buffer := newKeys(), []byte("a")
	reusable := unsafe.String(&buffer[0], 1) // as some web frameworks make their strings
	keys.Learn(bg).Value(tenantKey{})
	frozen := keys.List().Freeze(source(context.WithValue(tenant(reusable), requestKey{}, 7)), func(context.Context) {})
	copy(buffer, "b")

	w, hook := watching(keys, frozen)
	if got := hook.Value(tenantKey{}); got != "a" || w.Blind() {
		t.Errorf("the hook got %q, and Blind is %t", got, w.Blind())
	}
	hook.Value(requestKey{})
	if !w.Blind() {
		t.Error("the hook went without a value that was not copied, and the result still counts")
	}
}

func TestValueThatNeverRepeatsIsReportedOnce(t *testing.T) {
	for distinct, want := range map[int]int{10: 0, 1000: 1} {
		keys, reports := newKeys(), 0
		keys.Learn(bg).Value(tenantKey{})
		for i := range 1000 {
			if keys.List().NeverShared([]byte("one query"), source(tenant(i%distinct))) != "" {
				reports++
			}
		}
		if reports != want {
			t.Errorf("%d values gave %d reports, want %d", distinct, reports, want)
		}
	}
}

func TestWithValuesOfEndsOnlyWithItsFirstContext(t *testing.T) {
	values, endValues := context.WithCancel(tenant("a"))
	ctx, end := context.WithCancel(tenant("b"))
	mixed := ctxvalues.WithValuesOf(ctx, values)
	endValues()
	if got := mixed.Value(tenantKey{}); got != "a" || mixed.Err() != nil {
		t.Errorf("it has the value %v and the error %v", got, mixed.Err())
	}
	end()
	if mixed.Err() == nil {
		t.Error("it outlasts its first context")
	}
}
