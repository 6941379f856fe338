package history

import (
	"fmt"
	"time"
)

const (
	tenants  = 3 // tenant 0 has the table with no row policy, and uses no transaction
	rowsEach = 6
	lists    = 3
	maxLag   = 300 * time.Millisecond
)

// Each write raises a row's version, and every second one moves the row to the next list.
var schema = fmt.Sprintf(`
	CREATE TABLE items (id int PRIMARY KEY, tenant int NOT NULL, list int NOT NULL, version bigint NOT NULL);
	CREATE TABLE notices (LIKE items INCLUDING ALL);
	INSERT INTO notices SELECT id, 0, id %% %[3]d, 0 FROM generate_series(0, %[2]d - 1) id;
	INSERT INTO items SELECT id, id / %[2]d, id %% %[3]d, 0 FROM generate_series(%[2]d, %[1]d * %[2]d - 1) id;
	ALTER TABLE items ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL;
	CREATE POLICY own ON items USING (tenant = current_setting('app.tenant')::int);
	CREATE ROLE app LOGIN;
	GRANT SELECT, UPDATE ON items, notices TO app;
	CREATE ROLE stream LOGIN REPLICATION;
	CREATE PUBLICATION sqlcollapse FOR TABLE items, notices`, tenants, rowsEach, lists)

func tenantOf(id int) int { return id / rowsEach }

func listOf(id, version int) int { return (id + version/2) % lists }

func tableOf(tenant int) string {
	if tenant == 0 {
		return "notices"
	}
	return "items"
}

func writeSQL(tenant int) string {
	return fmt.Sprintf("UPDATE %s SET version = version + 1, list = (id + (version + 1) / 2) %% %d WHERE id = $1 RETURNING id, version",
		tableOf(tenant), lists)
}

// An op is a read or a write that has ended. Its times are the wall clock's, which processes share.
type op struct {
	Handle     string // empty for another program's write
	Start, End time.Time
	Err        string
	Versions   map[int]int // by id: the rows that were read, or that were written

	Write     bool
	Migration bool // a write that the stream does not carry

	Level  string
	Tenant int
	Column string // of the read's condition; empty if it has none
	Value  int
	Hit    bool // the stream answered
}

func (o op) query() (sql string, args []any) {
	sql = fmt.Sprintf("/* sqlcollapse %s */ SELECT id, version FROM %s", o.Level, tableOf(o.Tenant))
	if o.Column == "" {
		return sql, nil
	}
	return sql + " WHERE " + o.Column + " = $1", []any{o.Value}
}

// selects reports whether the read's result must have a row while that is at a version.
func (o op) selects(id, version int) bool {
	value := map[string]int{"id": id, "list": listOf(id, version), "": o.Value}[o.Column]
	return tenantOf(id) == o.Tenant && value == o.Value
}
