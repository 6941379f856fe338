package rediscollapse

import (
	"bytes"
	"context"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// golden is testdata/format1.json or format2.json. If one stops matching, processes of two releases stop sharing: make a new
// version of the format and do not edit the file.
type golden struct {
	Secret, Namespace string
	Key               string // of the FleetCall
	RedisKeys         []string
	Granted, Arrived  serverTime
	Position          string
	Result, Entry     string
	Item              string // of the log, with the names 0 and 7, whose keys end LedgerKeys
	LedgerKeys        []string
	Channel           string
}

func readGolden(t testing.TB, version string) (g golden, k keys, n keyID) {
	data, err := os.ReadFile("testdata/format" + version + ".json")
	check(t, err)
	check(t, json.Unmarshal(data, &g))
	k, err = deriveKeys([]byte(g.Secret), g.Namespace)
	check(t, err)
	return g, k, k.queryID([32]byte(unhex(t, g.Key)))
}

func unhex(t testing.TB, s string) []byte {
	b, err := hex.DecodeString(s)
	check(t, err)
	return b
}

func TestGolden(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		g, k, n := readGolden(t, version)
		// A key that is added leaves the version as it is, since older processes do without it.
		if got := n.queryKeys("TOKEN")[:len(g.RedisKeys)]; !slices.Equal(got, g.RedisKeys) {
			t.Errorf("the keys are %q, want %q", got, g.RedisKeys)
		}
		p, _, _ := cutPosition(g.Position)
		want, entries := header{g.Granted, g.Arrived, p}, [][]byte{unhex(t, g.Entry)}
		if version == "2" {
			entry, again := entries[0], k.seal(n, want, unhex(t, g.Result))
			if len(again) != len(entry) || !bytes.Equal(again[:headerSize], entry[:headerSize]) || bytes.Equal(again, entry) {
				t.Errorf("sealed %q, want %q with another nonce", again, entry)
			}
			entries = append(entries, again)
		}
		for _, entry := range entries {
			if h, result, ok := k.open(n, entry); !ok || h != want || hex.EncodeToString(result) != g.Result {
				t.Errorf("version %s: opened %v, %x, %v", version, h, result, ok)
			}
		}
	}
}

func TestGoldenEvictionLog(t *testing.T) {
	g, k, _ := readGolden(t, "2")
	want := []uint64{0, 7}
	if keys, channel := k.logKeys(want), k.logChannel(); !slices.Equal(keys, g.LedgerKeys) || channel != g.Channel {
		t.Errorf("the keys are %q and the channel is %q", keys, channel)
	}
	if _, names, ok := k.openItem(unhex(t, g.Item)); !ok || !slices.Equal(names, want) {
		t.Errorf("opened %v, %v", names, ok)
	}
}

// The first release's entry answers its query from a real server, which pins the key's derivation and the scripts too.
func TestGoldenEntryAnswersItsQuery(t *testing.T) {
	if sqlrows.Flavor != "next" {
		t.Skipf("the golden key is that of Go before 1.27, not of %q", sqlrows.Flavor)
	}
	onEachServer(t, func(t *testing.T, r *rig) {
		g, _, _ := readGolden(t, "1")
		check(t, r.admin.Set(t.Context(), g.RedisKeys[2], unhex(t, g.Entry), never).Err())
		n := r.node(setup{fleet: Config{Secret: []byte(g.Secret), Namespace: g.Namespace}})
		got := make([]any, len(goldenRow))
		dest := make([]any, len(got))
		for i := range got {
			dest[i] = &got[i]
		}
		check(t, n.QueryRowContext(goldenContext(), goldenQuery, 42, "text").Scan(dest...))
		for i, want := range goldenRow {
			if !reflect.DeepEqual(got[i], want) {
				t.Errorf("column %d is %#v, want %#v", i, got[i], want)
			}
		}
	})
}

const goldenQuery = "SELECT * FROM golden WHERE a = ? AND b = ?"

var goldenRow = []driver.Value{nil, true, int64(-7), 1.5, "", []byte{}, []byte("bytes"), time.Unix(1e9, 5).UTC()}

func goldenContext() context.Context {
	return sqlcollapse.Allow(sqlcollapse.WithScope(context.Background(), "tenant"), sqlcollapse.MaxAge(200*365*24*time.Hour))
}

func TestEveryByteOfAnEntryIsSealed(t *testing.T) {
	for _, version := range []string{"1", "2"} {
		g, k, n := readGolden(t, version)
		for i := range len(g.Entry) / 2 {
			entry := unhex(t, g.Entry)
			entry[i] ^= 3 // which turns each version into the other
			if _, _, ok := k.open(n, entry); ok {
				t.Errorf("opened with byte %d changed", i)
			}
			if _, _, ok := k.open(n, unhex(t, g.Entry)[:i]); ok {
				t.Errorf("opened the first %d bytes", i)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	g, k, n := readGolden(f, "2")
	good := unhex(f, g.Entry)
	f.Add(good)
	f.Add(good[:headerSize])
	f.Fuzz(func(t *testing.T, entry []byte) {
		if _, _, ok := k.open(n, bytes.Clone(entry)); ok != bytes.Equal(entry, good) {
			t.Errorf("open reports %v", ok)
		}
	})
}
