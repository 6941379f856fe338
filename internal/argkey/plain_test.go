package argkey

import (
	"database/sql/driver"
	"encoding/hex"
	"net/netip"
	"strings"
	"testing"
	"time"
)

type identity struct {
	tenant label
	roles  [2]string
	since  time.Time
}

func (identity) Value() (driver.Value, error) { panic("a method was called") }

func TestPlainValuesAreToldApart(t *testing.T) {
	var seen []string
	for _, v := range []any{
		nil, true, flag(true), 1, int64(1), userID(1), userID(2), orderID(1), 1.0, ratio(1), 1i, "1", label("1"), label(""),
		noon, netip.MustParseAddr("192.0.2.1"), netip.MustParsePrefix("192.0.2.1/32"), uuid{1}, [16]byte{1}, struct{}{},
		identity{}, identity{tenant: "a"}, identity{roles: [2]string{"a"}}, identity{roles: [2]string{"", "a"}}, identity{since: noon},
	} {
		enc, ok := AppendPlain(nil, v)
		if again, _ := AppendPlain(nil, CopyPlain(v)); !ok || string(again) != string(enc) {
			t.Errorf("%#v: %x, %t, and for its copy %x", v, enc, ok, again)
		}
		for _, other := range seen {
			if strings.HasPrefix(string(enc), other) || strings.HasPrefix(other, string(enc)) {
				t.Errorf("%#v cannot be told from an earlier value", v)
			}
		}
		seen = append(seen, string(enc))
	}
	if enc, _ := AppendPlain(nil, userID(1)); hex.EncodeToString(enc) != "11f883fd8343db9f4cb07c2d862ccae1d302" {
		t.Errorf("another process would not get %x", enc)
	}
}

func TestNotPlain(t *testing.T) {
	{
		type key int
		AppendPlain(nil, key(1))
	}
	type key int
	for _, v := range []any{
		[]byte("a"), []string{}, new(int), (*int)(nil), document{}, func() {}, make(chan int), constant{1}, dec(1, 0), [1]*int{}, key(1),
	} {
		if enc, ok := AppendPlain([]byte("key"), v); ok || string(enc) != "key" {
			t.Errorf("%T: %q, %t", v, enc, ok)
		}
	}
}

func TestCopyPlainOwnsItsStrings(t *testing.T) {
	s, reuse := reusable()
	text, id := CopyPlain(s), CopyPlain(identity{tenant: label(s), roles: [2]string{s}})
	reuse()
	if text != "old" || id != (identity{tenant: "old", roles: [2]string{"old"}}) {
		t.Errorf("got %v and %v", text, id)
	}
}

func TestPlainStringsAndIntsDoNotAllocate(t *testing.T) {
	for _, v := range []any{"a", label("a"), 1000, userID(1000)} {
		if n := testing.AllocsPerRun(10, func() { AppendPlain(make([]byte, 0, 64), v) }); n != 0 {
			t.Errorf("%T: %v allocations", v, n)
		}
	}
}
