package plan_test

import (
	"fmt"
	"strings"
	"testing"
)

// applyRemedy runs each statement by itself, as CREATE INDEX CONCURRENTLY needs.
func (r *rig) applyRemedy(t *testing.T, remedy string) {
	t.Helper()
	for line := range strings.Lines(remedy) {
		r.exec(t, line)
	}
}

func (r *rig) refusesGenerated(t *testing.T) bool {
	return r.value(t, "SELECT current_setting('server_version_num')::int >= 180000") == "true"
}

func TestPublications(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
		CREATE TABLE keyed (id int PRIMARY KEY, v int);
		CREATE TABLE keyless (v int);
		CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, v int);
		CREATE TABLE computed (v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
		CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (keyed);
		CREATE TABLE parts (id int PRIMARY KEY, v int) PARTITION BY LIST (id);
		CREATE SCHEMA other;
		CREATE TABLE other.part PARTITION OF parts DEFAULT`)
	r.setup = ""
	for _, c := range []struct {
		publication, table string
		notCached          string
		isCured            bool
	}{
		{"FOR ALL TABLES", "keyed", "", false},
		{"FOR TABLE parts", "parts", "", false},
		{"FOR TABLE parts", "other.part", "", false},
		{"FOR TABLES IN SCHEMA public", "parts", "", false},
		{"FOR TABLES IN SCHEMA other", "parts", "", false},
		{"FOR TABLES IN SCHEMA other", "ONLY keyed", "lacks keyed", true},
		{"FOR TABLE ONLY keyed", "keyed", "lacks heir", true},
		{"", "parts", "lacks other.part", true},
		{"", "keyless", "lacks keyless", true},
		{"", "deferred", "lacks deferred", true},
		{"", "computed", "lacks computed", !r.refusesGenerated(t)},
		{"FOR TABLE ONLY keyed WHERE (id > 0)", "ONLY keyed", "only some rows or columns of keyed", false},
		{"FOR TABLE ONLY keyed (id)", "ONLY keyed", "only some rows or columns of keyed", false},
		{"FOR ALL TABLES WITH (publish = 'insert, update, delete')", "keyed", "does not publish all", false},
		{"FOR TABLE parts WITH (publish_via_partition_root)", "parts", "the partition other.part", true},
	} {
		r.exec(t, "DROP PUBLICATION IF EXISTS sqlcollapse; CREATE PUBLICATION sqlcollapse "+c.publication)
		query := "SELECT * FROM " + c.table
		p := r.explain(t, query)
		if !strings.Contains(p.NotCached, c.notCached) || (p.NotCached == "") != (c.notCached == "") || (p.Remedy != "") != c.isCured {
			t.Errorf("%+v: got %q and the remedy %q", c, p.NotCached, p.Remedy)
		}
		if p.Remedy == "" {
			continue
		}
		r.applyRemedy(t, p.Remedy)
		if after := r.explain(t, query); after.NotCached != "" {
			t.Errorf("%+v: after %s: %s", c, p.Remedy, after.NotCached)
		}
		r.exec(t, "INSERT INTO "+strings.TrimPrefix(c.table, "ONLY ")+" VALUES (1); UPDATE "+c.table+" SET v = 2; DELETE FROM "+c.table)
	}
}

func TestAPartitionThatIsBeingDetachedIsNoLongerPublished(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF parts FOR VALUES IN (1);
		CREATE PUBLICATION sqlcollapse FOR TABLE parts`)
	r.setup = ""
	connect(t, r.dsn).exec(t, "BEGIN; SELECT FROM parts") // The second step of the detaching waits for this.
	if _, err := connect(t, r.dsn+"&lock_timeout=10").Exec("ALTER TABLE parts DETACH PARTITION part CONCURRENTLY"); err == nil {
		t.Fatal("the partition was detached at once")
	}
	if p := r.explain(t, "SELECT * FROM part"); !strings.Contains(p.NotCached, "lacks part") {
		t.Errorf("got %+v", p)
	}
}

func TestIdentityAdvice(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
		CREATE TABLE narrow (id int PRIMARY KEY, owner int NOT NULL, org int NOT NULL, maybe int, body text);
		CREATE TABLE wide (LIKE narrow INCLUDING ALL);
		CREATE TABLE listed (LIKE narrow INCLUDING ALL);
		CREATE TABLE computed (LIKE narrow INCLUDING ALL, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE covered (id int, owner int NOT NULL, body text, PRIMARY KEY (id) INCLUDE (owner));
		ALTER TABLE wide ALTER body SET STORAGE EXTERNAL;
		INSERT INTO narrow SELECT n, 1, 1, 1, 'short' FROM generate_series(1, 3) n;
		INSERT INTO wide SELECT n, 1, 1, 1, repeat('long', 2000) FROM generate_series(1, 3) n;
		INSERT INTO listed TABLE narrow;
		INSERT INTO computed TABLE narrow;
		ANALYZE narrow, wide;
		CREATE PUBLICATION sqlcollapse FOR ALL TABLES;
		CREATE PUBLICATION theirs FOR TABLE listed (id, body)`)
	r.setup = ""
	for _, where := range []string{"owner = $1 AND org = $2", "org = $1 AND owner = $2"} {
		if remedy := r.explain(t, "SELECT * FROM wide WHERE "+where).Scans[0].Remedy; !strings.Contains(remedy, "(id, owner)") {
			t.Errorf("%s: got %s, want the same index in either order", where, remedy)
		}
	}
	forComputed := "FULL"
	if r.refusesGenerated(t) {
		forComputed = "ON computed (id, owner)"
	}
	for _, c := range []struct {
		columns, table, where string
		inOldRow              bool
		advice                string
	}{
		{"*", "narrow", "id", true, ""},
		{"body", "narrow", "id", true, "FULL"},
		{"*", "narrow", "maybe", true, ""},
		{"*", "covered", "owner", false, "FULL"},
		{"body", "wide", "id", true, ""},
		{"*", "wide", "maybe", false, ""},
		{"*", "wide", "owner", false, "ON wide (id, owner)"},
		{"*", "wide", "org", false, "ON wide (id, owner, org)"},
		{"*", "listed", "owner", false, ""},
		{"*", "computed", "owner", false, forComputed},
	} {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %s = $1", c.columns, c.table, c.where)
		p := r.explain(t, query)
		remedy := p.Scans[0].Remedy
		if onlyCondition(t, p).InOldRow != c.inOldRow || !strings.Contains(remedy, c.advice) || (remedy == "") != (c.advice == "") {
			t.Errorf("%+v: got %+v", c, p.Scans[0])
		}
		if remedy == "" {
			continue
		}
		r.applyRemedy(t, remedy)
		r.exec(t, "UPDATE "+c.table+" SET owner = 2")
		if after := r.explain(t, query); !onlyCondition(t, after).InOldRow || after.Scans[0].Remedy != "" {
			t.Errorf("%+v: after %s: got %+v", c, remedy, after.Scans[0])
		}
	}
}
