package walcollapse

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// large is a value that the server stores out of line.
var large = strings.Repeat("x", 9000)

// row reads values that are separated by spaces.
func row(text string) (values []changes.Value) {
	special := map[string]changes.Value{
		"?": changes.Unknown, "=": changes.Unchanged, "null": changes.Null, "large": changes.ValueOf([]byte(large)),
	}
	for field := range strings.FieldsSeq(text) {
		value, ok := special[field]
		if !ok {
			value = changes.ValueOf([]byte(field))
		}
		values = append(values, value)
	}
	return values
}

func (r *rig) wantRow(statement, before, after string) {
	r.t.Helper()
	r.run(statement)
	got := r.changes().rows
	if len(got) != 1 || !slices.Equal(got[0].Old, row(before)) || !slices.Equal(got[0].New, row(after)) {
		r.t.Errorf("%s\ngot  %v\nwant %v (%s) and %v (%s)", statement, got, row(before), before, row(after), after)
	}
}

func TestOldRowsHaveOnlyWhatTheServerKnows(t *testing.T) {
	t.Parallel()
	r := following(t, `CREATE TABLE t (id int PRIMARY KEY, owner int NOT NULL, note text, body text);
		CREATE UNIQUE INDEX wider ON t (id, owner);
		ALTER TABLE t ALTER body SET STORAGE EXTERNAL`)
	const insert = "INSERT INTO t VALUES (1, 7, NULL, repeat('x', 9000))"
	statements := []string{"UPDATE t SET note = 'é'", "UPDATE t SET owner = 8", "UPDATE t SET id = 2, body = 'b'", "DELETE FROM t"}
	for identity, want := range map[string][4][2]string{
		"DEFAULT":           {{"1 ? ? =", "1 7 é ="}, {"1 ? ? =", "1 8 é ="}, {"1 ? ? ?", "2 8 é b"}, {"2 ? ? ?", ""}},
		"USING INDEX wider": {{"1 7 ? =", "1 7 é ="}, {"1 7 ? =", "1 8 é ="}, {"1 8 ? ?", "2 8 é b"}, {"2 8 ? ?", ""}},
		"FULL": {
			{"1 7 null large", "1 7 é large"}, {"1 7 é large", "1 8 é large"}, {"1 8 é large", "2 8 é b"}, {"2 8 é b", ""},
		},
	} {
		r.run("ALTER TABLE t REPLICA IDENTITY " + identity)
		r.wantRow(insert, "", "1 7 null large")
		for i, statement := range statements {
			r.wantRow(statement+" -- "+identity, want[i][0], want[i][1])
		}
	}
}

func TestRowsNameTheirColumnsAndTheirPartition(t *testing.T) {
	t.Parallel()
	r := following(t, `CREATE TABLE t (id int PRIMARY KEY, gone int, twice int GENERATED ALWAYS AS (2 * id) STORED) PARTITION BY LIST (id);
		CREATE TABLE part PARTITION OF t DEFAULT`)
	r.run("INSERT INTO t VALUES (1)", "ALTER TABLE t DROP gone, ADD added int", "INSERT INTO t VALUES (2)", "TRUNCATE part")
	got := r.changes()
	for i, want := range [][]string{{"id", "gone"}, {"id", "added"}} {
		if table := got.rows[i].Table; table.ID != r.oid("part") || !slices.Equal(table.Columns, want) {
			t.Errorf("row %d is of %v, want the partition with %v", i, table, want)
		}
	}
	if !slices.Equal(got.tables, []uint32{r.oid("part")}) {
		t.Errorf("TRUNCATE gave the tables %v, want the partition", got.tables)
	}
}

func TestTheDatabasesSettingsHideNoChange(t *testing.T) {
	t.Parallel()
	admin := dial(t, testserver.LogicalPostgres(t))
	name := admin.Config().Database + "_latin"
	admin.run("CREATE DATABASE " + name + " ENCODING LATIN1 TEMPLATE template0")
	for _, setting := range []string{"extra_float_digits = -14", "default_transaction_read_only = on", "statement_timeout = 1"} {
		admin.run("ALTER DATABASE " + name + " SET " + setting)
	}
	dsn := strings.Replace(admin.Config().ConnString(), admin.Config().Database, name, 1)
	r := &rig{client: dial(t, dsn+"&default_transaction_read_only=off&statement_timeout=0&client_encoding=UTF8")}
	r.run("CREATE TABLE t (f float8, s text)", publishAll)
	r.start(dsn+"&replication=database&pool_max_conns=3", Config{})
	r.ready().wantRow("INSERT INTO t VALUES (1.0000001, 'é')", "", "1.0000001 é")
}

func TestHugeTransactionLeavesOnlyItsTable(t *testing.T) {
	t.Parallel()
	r := following(t, "CREATE TABLE huge (n int); CREATE TABLE small (n int)")
	r.run("INSERT INTO huge SELECT generate_series(1, 20000); INSERT INTO small VALUES (1)")
	got := r.changes()
	if len(got.rows) != 1 || !slices.Equal(got.tables, []uint32{r.oid("huge")}) {
		t.Errorf("got %d rows and the tables %v, want the small table's row and the huge table", len(got.rows), got.tables)
	}
	if n := r.source.Status().Rows; n != 20001 {
		t.Errorf("Status counts %d rows", n)
	}
}

func TestOldNullIsDoubtedWhereTheServerInventsIt(t *testing.T) {
	null := &pglogrepl.TupleData{Columns: []*pglogrepl.TupleDataColumn{{DataType: pglogrepl.TupleDataTypeNull}}}
	for v, want := range map[version]changes.Value{
		{15, 5}: changes.Unknown, {15, 6}: changes.Null, {16, 1}: changes.Unknown, {17, 0}: changes.Null,
	} {
		d := newDecoder(v, new(atomic.Int64))
		d.tables[1] = &table{Table: changes.Table{Columns: []string{"a"}}}
		d.open = new(transaction)
		if err := d.addRow(1, pglogrepl.DeleteMessageTupleTypeOld, null, nil, false); err != nil {
			t.Fatal(err)
		}
		if got := d.open.batch.Rows[0].Old[0]; got != want {
			t.Errorf("on %v the old value is %v, want %v", v, got, want)
		}
	}
}

func TestMalformedChangeIsAnError(t *testing.T) {
	for _, message := range []string{"", "?", "I\x00\x00\x00\x01N\x00\x09t", "I\x00\x00\x00\x01N\x00\x01n", "C" + strings.Repeat("\x00", 25)} {
		if _, err := newDecoder(version{}, new(atomic.Int64)).decode([]byte(message)); err == nil {
			t.Errorf("%q was decoded", message)
		}
	}
}
