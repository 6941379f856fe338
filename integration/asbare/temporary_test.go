package asbare

import (
	"crypto/rand"
	"database/sql"
	"testing"
)

// Only PostgreSQL undoes everything at a rollback. Its cases are in pgxcollapse's tests, for both front ends.
func TestTemporaryTableCountsOnlyWhileItIsLeft(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		// A table of the same name that another test makes on the server would evict the result too.
		table := "stock_" + rand.Text()
		create := "CREATE TEMPORARY TABLE " + table + " AS SELECT 3 AS n"
		drop := "DROP TABLE " + table
		for _, c := range []struct {
			db                               *sql.DB
			createRolledBack, dropRolledBack string
		}{
			{r.open("mysql", r.mysqlConfig().FormatDSN(), 1), "3", "10"},
			{r.open("sqlite", ":memory:", 1), "10", "3"},
		} {
			read := func() string { return text(c.db.QueryRowContext(keeping, "SELECT n FROM "+table)) }
			rolledBack := func(statements ...string) {
				tx, err := c.db.Begin()
				r.must(err)
				r.exec(tx, statements...)
				r.must(tx.Rollback())
			}
			r.exec(c.db, "CREATE TABLE "+table+" AS SELECT 10 AS n")
			r.want("at first", read(), "10")
			rolledBack(create, drop)
			r.want("after a table that was dropped again", read(), "10")
			if r.way != bare {
				r.want("cache hits", stats(c.db).Cached, int64(1))
			}
			rolledBack(create)
			r.want("after a CREATE that was rolled back", read(), c.createRolledBack)
			r.exec(c.db, "CREATE TEMPORARY TABLE IF NOT EXISTS "+table+" AS SELECT 3 AS n")
			r.want("with the table", read(), "3")
			rolledBack(drop)
			r.want("after a DROP that was rolled back", read(), c.dropRolledBack)
		}
	})
}

func TestDropOfATemporaryTableThatAProcedureMade(t *testing.T) {
	t.Parallel()
	eachWay(t, func(r *run) {
		db := r.open("mysql", r.mysqlConfig().FormatDSN(), 1)
		r.exec(db, "CREATE TABLE stock AS SELECT 10 AS n", "CREATE PROCEDURE hide() CREATE TEMPORARY TABLE stock AS SELECT 3 AS n")
		r.exec(db, "CALL hide()")
		read := func() string { return text(db.QueryRowContext(keeping, "SELECT n FROM stock")) }
		read()
		r.want("with the table", read(), "3")
		r.exec(db, "DROP TEMPORARY TABLE IF EXISTS stock")
		r.want("after the drop", read(), "10")
	})
}
