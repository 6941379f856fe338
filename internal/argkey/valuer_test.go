package argkey

import (
	"database/sql/driver"
	"reflect"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestArgumentsStayAsTheyWere(t *testing.T) {
	twins := distinctValues()
	for i, v := range distinctValues() {
		args := positional(v)
		mustEncode(t, args)
		if reflect.TypeOf(args[0].Value) != reflect.TypeOf(v) || reflect.DeepEqual(v, twins[i]) != reflect.DeepEqual(args[0].Value, twins[i]) {
			t.Errorf("%#v became %#v", twins[i], args[0].Value)
		}
	}
}

type sequence struct{ N int64 }

func (s *sequence) Value() (driver.Value, error) { s.N++; return s.N, nil }

type guarded struct {
	Mu sync.Mutex
	sequence
}

type private struct{ shared *sequence }

func (p private) Value() (driver.Value, error) { return p.shared.N, nil }

// A sign means something by its address, which a copy would not have.
type sign struct{ Of *int }

var negative = new(int)

func (s sign) Value() (driver.Value, error) { return s.Of == negative, nil }

func TestValuersThatACopyCannotStandInFor(t *testing.T) {
	counter, locked := new(sequence), new(guarded)
	cycle := document{}
	cycle["a"] = cycle
	for _, v := range []any{
		counter, valuerFunc(counter.Value), struct{ driver.Valuer }{counter}, locked, private{counter}, sign{negative},
		cycle, failing{}, returning(uint64(1)),
	} {
		for _, arg := range []any{v, pgx.NamedArgs{"a": v}} {
			if _, refused := Append(nil, positional(arg)); refused != reflect.TypeOf(v).String() {
				t.Errorf("%T in %T: refused is %q", v, arg, refused)
			}
		}
	}
	if counter.N != 0 || locked.N != 0 {
		t.Errorf("keying advanced the caller's sequences to %d and %d", counter.N, locked.N)
	}
}
