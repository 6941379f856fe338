package testserver

import "testing"

func TestLogicalPostgresMakesSlots(t *testing.T) {
	mustExec(t, LogicalPostgres(t), "SELECT pg_create_logical_replication_slot('s', 'pgoutput', true)")
}

func TestPromotedStandbyHasTheRowsAndTakesWrites(t *testing.T) {
	primary := OwnPostgres(t)
	mustExec(t, primary.DSN, "CREATE TABLE kept (n int)")
	standby := primary.Standby()
	if err := execute("pgx", standby.DSN, "INSERT INTO kept VALUES (1)"); err == nil {
		t.Error("a standby took a write")
	}
	primary.Stop()
	standby.Promote()
	mustExec(t, standby.DSN, "INSERT INTO kept VALUES (1)")
}
