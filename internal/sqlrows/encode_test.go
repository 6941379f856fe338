package sqlrows

import (
	"bytes"
	"database/sql"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/pgxscan"
)

func encoded(t testing.TB, res *Result) []byte {
	t.Helper()
	data, ok := res.Encode()
	if !ok {
		t.Fatalf("cannot encode\n%.3000s", transcript(replayOf(res), whole))
	}
	return data
}

// setLocal stands in for TZ.
func setLocal(t testing.TB, name string) {
	old := time.Local
	t.Cleanup(func() { time.Local = old }) //nolint:reassign // no test runs in parallel
	time.Local = location(name)            //nolint:reassign
}

func TestRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 150 {
		answer := randomAnswer(rng)
		data := encoded(t, captured(t, answer))
		var budget Budget
		res := must(Decode(data, 0, &budget, nil))
		if again := encoded(t, res); !bytes.Equal(again, data) {
			t.Fatalf("encodes as %x, and after decoding as %x", data, again)
		}
		clear(data)
		if budget.Used() != res.Size() {
			t.Fatalf("%d bytes charged for %d", budget.Used(), res.Size())
		}
		_, rows := live(t, fakedb.Full, answer)
		same(t, "the decoded result", transcript(res.Open(t.Context()), whole), transcript(rows, whole))
		if budget.Used() != 0 {
			t.Fatalf("%d bytes are still charged", budget.Used())
		}
	}
}

// goldens returns results that use all of the format, by the name of the file
// that pins them. Never change the files: a change is a new version.
func goldens(t testing.TB) map[string]*Result {
	setLocal(t, "Asia/Tokyo")
	described := fakedb.Set{}
	for i, typ := range types {
		described.Columns = append(described.Columns, fmt.Sprint(typ))
		described.Types = append(described.Types, fakedb.ColumnType{
			ScanType: typ, DatabaseType: "T", Length: int64(i), Precision: 10, Scale: -2,
			HasLength: i&1 != 0, HasPrecisionScale: i&2 != 0, HasNullable: i&4 != 0, Nullable: i&8 != 0,
		})
	}
	values := fakedb.Row(append(portable(), noon.In(time.FixedZone("", 9*3600)))...).Sets[0]
	plain := captured(t, &fakedb.Result{Sets: []fakedb.Set{values, described, {}, {Columns: []string{}, Rows: []row{{}, {}}}}})
	plain.sets[1].columns[0].scanType = nil // as SQLite's for NULL

	pgx := builder{res: newResult(nil)}
	pgx.res.rule, pgx.res.fromPgx, pgx.res.pgx = pgxRule, true, pgxscan.NewRemote(nil)
	pgx.res.pgx.AddColumn(1007, 0)
	pgx.res.pgx.AddColumn(1184, 1)
	pgx.addSet([]column{
		{name: "a", typeName: "_INT4", scanType: types[tagString]},
		{name: "t", typeName: "TIMESTAMPTZ", scanType: types[tagTime]},
	})
	pgx.addRow(row{"{1,2}", time.Unix(946684800, 0)})
	pgx.addRow(row{nil, nil})
	return map[string]*Result{"v1.hex": plain, "v1-pgx-go1.27.hex": pgx.res}
}

func TestGolden(t *testing.T) {
	for name, res := range goldens(t) {
		golden := must(hex.DecodeString(strings.Join(strings.Fields(string(must(os.ReadFile("testdata/"+name)))), "")))
		if data := encoded(t, res); !bytes.Equal(data, golden) {
			t.Errorf("%s: version 1 has changed to\n%x", name, data)
		}
		decoded, err := Decode(golden, 0, nil, nil)
		if res.rule != nextRule && Flavor == "next" {
			if err != errRule {
				t.Errorf("%s before Go 1.27: %v", name, err)
			}
			continue
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		same(t, name, transcript(replayOf(decoded), whole), transcript(replayOf(res), whole))
		if !reflect.DeepEqual(decoded.sets, res.sets) || !bytes.Equal(encoded(t, decoded), golden) {
			t.Errorf("%s: the columns or wire records differ", name)
		}
	}
}

func TestNotEncoded(t *testing.T) {
	type id int64
	manyZones := repeated(maxNamedZones+1, func(i int) row { // each abbreviation and offset counts
		names := []string{"Europe/Paris", "Europe/Rome", "Europe/Oslo", "Europe/Riga", "Europe/Kyiv", "Europe/Malta"}
		if i < 2*len(names) {
			return row{noon.AddDate(0, 6*(i%2), 0).In(location(names[i/2]))}
		}
		return row{noon.In(location(fmt.Sprintf("Etc/GMT%+d", i-24)))}
	})
	// A zone file with one rule: the offset is an hour, the abbreviation XXX.
	tzdata := []byte("TZif" + strings.Repeat("\x00", 35) + "\x01\x00\x00\x00\x04" + "\x00\x00\x0e\x10\x00\x00" + "XXX\x00")
	custom := func(name string) *fakedb.Result {
		return fakedb.Row(noon.In(must(time.LoadLocationFromTZData(name, tzdata))))
	}
	for name, answer := range map[string]*fakedb.Result{
		"an error":            {Sets: []fakedb.Set{{Err: errRows}}},
		"an error from Close": {CloseErr: errClose},
		"a named type":        fakedb.Row(id(1)),
		"an array":            fakedb.Row([16]byte{}),
		"a monotonic time":    fakedb.Row(time.Now()),
		"an unknown zone":     custom("No/Where"),
		"a redefined zone":    custom("Europe/Paris"),
		"a false Local":       custom("Local"),
		"too many zones":      manyZones,
		"a scan type": {Sets: []fakedb.Set{{
			Columns: []string{"a"}, Types: []fakedb.ColumnType{{ScanType: reflect.TypeFor[sql.Null[id]]()}},
		}}},
	} {
		if data, ok := captured(t, answer).Encode(); ok || data != nil {
			t.Errorf("a result with %s was encoded", name)
		}
	}
}

// Each driver is the way in which a real one makes a time from what the server
// sent. A decoded time is the one that it would make in the receiver, or none.
func TestTimesUnderAnotherTZ(t *testing.T) {
	parse := func(layout, text string) func() time.Time {
		return func() time.Time { return must(time.Parse(layout, text)) }
	}
	wallClock := func() time.Time { return time.Date(2024, 7, 6, 12, 0, 0, 0, time.Local) }
	zones := []string{"Etc/UTC", "Europe/Paris", "Europe/Rome", "Africa/Johannesburg", "Asia/Tokyo"}
	for _, d := range []struct {
		name, pgxType string
		make          func() time.Time
		everywhere    bool
	}{
		{"pgx, timestamptz", "TIMESTAMPTZ", noon.Local, true},
		{"pgx, timestamp", "TIMESTAMP", noon.UTC, true},
		{"pgx, timestamp with ScanLocation Local", "TIMESTAMP", wallClock, false},
		{"pgx, fixed ScanLocation", "TIMESTAMPTZ", func() time.Time { return noon.In(time.FixedZone("", 7200)) }, true},
		{"pq, the session's zone", "", func() time.Time { return noon.In(location("Europe/Paris")) }, true},
		{"pq, an offset", "", func() time.Time { return noon.In(time.FixedZone("", 7200)) }, false},
		{"mysql", "", noon.UTC, true},
		{"mysql, loc=Local", "", wallClock, false},
		{"sqlite, an offset", "", parse(time.RFC3339, "2024-07-06T12:00:00+02:00"), false},
		{"sqlite, offset zero", "", parse(time.RFC3339, "2024-07-06T12:00:00+00:00"), false},
		{"sqlite, an abbreviation", "", parse("2006-01-02 -0700 MST", "2024-07-06 +0200 CEST"), false},
	} {
		for _, from := range zones {
			setLocal(t, from)
			answer := fakedb.Row(d.make())
			answer.Sets[0].Types = []fakedb.ColumnType{{DatabaseType: d.pgxType}}
			res := captured(t, answer)
			res.fromPgx = d.pgxType != ""
			data := encoded(t, res)
			for _, to := range zones {
				setLocal(t, to)
				got, err := Decode(data, 0, nil, nil)
				alike := from == to || strings.HasPrefix(from, "Europe") && strings.HasPrefix(to, "Europe")
				if err == nil {
					same(t, d.name+" from "+from+" to "+to, show(got.cells[0]), show(d.make()))
				} else if err != errZone || d.everywhere || alike {
					t.Errorf("%s from %s to %s: %v", d.name, from, to, err)
				}
			}
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	good := encoded(t, goldens(t)["v1.hex"])
	refuse := func(what string, data []byte, maxBytes, budgetMax int64, want string) {
		t.Helper()
		b := Budget{Max: budgetMax}
		res, err := Decode(data, maxBytes, &b, nil)
		if res != nil || err == nil || !strings.Contains(err.Error(), want) || b.Used() != 0 {
			t.Errorf("%s: error %v, want %q; %d bytes charged", what, err, want, b.Used())
		}
	}
	for n := range good {
		refuse(fmt.Sprint("the first ", n, " bytes"), good[:n], 0, 0, "malformed")
	}
	refuse("a byte more", append(good[:len(good):len(good)], 0), 0, 0, "malformed")
	refuse("version 2", append([]byte{2}, good[1:]...), 0, 0, "version 2")
	refuse("an unknown driver's ScanColumn", append([]byte{1, byte(unknownRule)}, good[2:]...), 0, 0, "rules")
	refuse("no set", []byte{1, 0, 0, 0, 0}, 0, 0, "malformed")
	refuse("an unknown zone", bytes.ReplaceAll(good, []byte("Paris"), []byte("Parix")), 0, 0, "zone")
	refuse("another zone database", bytes.ReplaceAll(good, []byte("CEST"), []byte("CEDT")), 0, 0, "zone")

	large := encoded(t, captured(t, fakedb.Row(make([]byte, 2*SmallResult))))
	refuse("over the limit", large, SmallResult, 0, "MaxResultBytes")
	refuse("over the budget", large, 0, SmallResult, "MaxBufferedBytes")
}

func allocatedBy(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestDecodeBoundsItsAllocations(t *testing.T) {
	const limit, huge = 32 << 10, 2 << 20
	long := strings.Repeat("x", huge)
	wide := make(row, 100)
	for i := range wide {
		wide[i] = long[:limit/2]
	}
	inputs := map[string][]byte{
		"a false count of columns": {1, 0, 0, 1, 0xff, 0xff, 0xff, 0xff, 0x07},
		"a false length":           {1, 0, 0, 1, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0x07},
		"many sets":                append([]byte{1, 0, 0}, bytes.Repeat([]byte{1, 1, 0, 1}, huge/4)...),
	}
	for name, answer := range map[string]*fakedb.Result{
		"a long string": fakedb.Row(long),
		"long bytes":    fakedb.Row([]byte(long)),
		"a long name":   fakedb.Table([]string{long}),
		"a long row":    fakedb.Row(wide...),
		"many columns":  fakedb.Table(make([]string, 20_000)),
		"many NULLs":    repeated(50_000, func(int) row { return row{nil, nil} }),
		"many zones":    repeated(10_000, func(i int) row { return row{noon.In(time.FixedZone("", i))} }),
	} {
		inputs[name] = encoded(t, captured(t, answer))
	}
	for name, data := range inputs {
		var err error
		if n := allocatedBy(func() { _, err = Decode(data, limit, nil, nil) }); err == nil || n > 8*limit {
			t.Errorf("%s: allocated %d bytes under a limit of %d; error %v", name, n, limit, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, res := range goldens(f) {
		f.Add(encoded(f, res))
	}
	for _, v := range portable() {
		f.Add(encoded(f, captured(f, fakedb.Row(v))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 64 << 10
		var budget Budget
		res, err := Decode(data, limit, &budget, nil)
		if err == nil {
			if res.Size() > limit {
				t.Fatalf("%d bytes were accepted", res.Size())
			}
			want := transcript(replayOf(res), whole)
			same(t, "a second trip", transcript(must(Decode(encoded(t, res), 0, nil, nil)).Open(t.Context()), whole), want)
			res.Release()
		}
		if budget.Used() != 0 {
			t.Fatalf("%d bytes are still charged", budget.Used())
		}
	})
}
