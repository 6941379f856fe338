package weakid

import (
	"runtime"
	"testing"
	"time"
)

type (
	object  struct{ _ [64]byte }
	empty   struct{}
	hollow  struct{}
	wrapper struct {
		inner any
		dsn   string
	}
)

var global object

func TestIDsAreEqualIfTheValuesAre(t *testing.T) {
	a, b := new(object), new(object)
	values := []any{
		a, b, &global, (*object)(nil), new(empty), empty{}, hollow{}, 1, int64(1), make(chan int), [1]*object{a},
		wrapper{a, "x"}, wrapper{a, "y"}, wrapper{b, "x"}, wrapper{nil, "x"}, wrapper{empty{}, "x"}, wrapper{hollow{}, "x"},
	}
	for i, v := range values {
		AfterCollected(v, func() {})
		for j, w := range values {
			first, _ := Of(v)
			if second, ok := Of(w); !ok || (first == second) != (i == j) {
				t.Errorf("%#v and %#v: equal is %v, ok is %v", v, w, first == second, ok)
			}
		}
	}
	if _, ok := Of(wrapper{inner: []int{}}); ok {
		t.Error("a slice has an ID")
	}
}

func TestNewObjectAtAnOldAddressHasANewID(t *testing.T) {
	seen := map[ID]bool{}
	for range 20 {
		id, _ := Of(new(object))
		if seen[id] {
			t.Fatal("two objects have one ID")
		}
		seen[id] = true
		runtime.GC()
	}
}

func TestIDKeepsNothingInMemory(t *testing.T) {
	collected := make(chan struct{})
	v := wrapper{inner: new(object)}
	id, _ := Of(v)
	AfterCollected(v, func() { close(collected) })
	for range 1000 {
		runtime.GC()
		select {
		case <-collected:
			runtime.KeepAlive(id)
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
	t.Fatal("the object was not collected")
}
