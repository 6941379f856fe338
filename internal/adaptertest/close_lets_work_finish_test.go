package adaptertest

import (
	"testing"
	"testing/synctest"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
)

func TestCloseLetsWorkFinish(t *testing.T) {
	eachSetup(t, allFlavors, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		tx, err := r.Begin()
		noError(t, err)
		rows, err := r.Query(fastRead)
		noError(t, err)
		flight := r.askMany(allowed, 3, slowRead)
		noError(t, r.Ping())

		noError(t, r.Close())
		n := r.fake.Counts()
		wantEqual(t, "open connections and closes of the connector", [2]int{n.Open, n.ConnectorCloses}, [2]int{3, 1})
		wantText(t, r.ask(allowed, slowRead).err, "database is closed")

		r.good(replyOf(tx.QueryRow(fastRead)))
		noError(t, tx.Commit())
		wantEqual(t, "open rows go on", rows.Next(), true)
		noError(t, rows.Close())
		wantEqual(t, "open connections", r.fake.Counts().Open, 1)
		r.finish(flight)
		wantEqual(t, "open connections", r.fake.Counts().Open, 0)
	})
}

func TestCloseFailsOnlyTheLoneCallsThatWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{pool: sqlcollapse.Pool{MaxOpen: 1}}.open(t, sqlcollapse.Config{})
		running, lone, flight := r.askMany(unmarked, 1, slowRead), r.askMany(unmarked, 1, fastRead), r.askMany(allowed, 3, fastRead)
		noError(t, r.Close())
		wantText(t, lone()[0].err, "database is closed")
		r.finish(running, flight)
		wantEqual(t, "dials", r.fake.Counts().Dials, 1)
	})
}

func TestCloseReturnsTheDriversError(t *testing.T) {
	eachSetup(t, fullFlavor, func(t *testing.T, s setup) {
		r := s.open(t, sqlcollapse.Config{})
		r.fake.OnClose = func(*fakedb.Conn) error { return errDriver }
		noError(t, r.Ping())
		wantError(t, r.Close(), errDriver)
		noError(t, r.connector.Close())
		wantEqual(t, "closes of the connector", r.fake.Counts().ConnectorCloses, 1)
	})
}
