package walcollapse

import (
	"errors"
	"fmt"
	"strings"
)

// A problem is a reason not to follow that somebody has to cure.
type problem struct {
	why    string
	remedy string // SQL, in which whatever is not SQL is a comment
}

func (p *problem) Error() string { return p.why + ". The remedy:\n" + p.remedy }

// describe splits an error for Status and the log.
func describe(err error) (why, remedy string) {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.why, p.remedy
	}
	return err.Error(), ""
}

// allOf makes one problem of several, so that a user can cure them in one go. It returns nil for none.
func allOf(problems []*problem) error {
	if len(problems) == 0 {
		return nil
	}
	var whys, remedies []string
	for _, p := range problems {
		whys = append(whys, p.why)
		remedies = append(remedies, p.remedy)
	}
	return &problem{strings.Join(whys, "; "), strings.Join(remedies, "\n")}
}

var (
	errOpenTransactions = &problem{
		"the stream cannot start before the server's open transactions have ended",
		"-- Wait for these, or end them:\n" +
			"SELECT pid, datname, usename, xact_start FROM pg_stat_activity WHERE backend_xid IS NOT NULL;\n" +
			"SELECT gid, database, prepared FROM pg_prepared_xacts;",
	}
	errPooler = &problem{
		"the DSN leads to a pooler, or to more than one server",
		"-- Give walcollapse.New the primary's own host and port. The application's queries can stay behind the pooler.",
	}
	errStandby = &problem{
		"the server is a standby",
		"-- Give walcollapse.New the primary. If the DSN has several hosts, add target_session_attrs=primary.",
	}
	errWALLevel = &problem{
		"wal_level is not logical",
		"ALTER SYSTEM SET wal_level = logical; -- Then restart the server. A hosted one has a setting of its own for this.",
	}
	errSynchronous = &problem{
		"under its synchronous_standby_names the server would take the stream for a standby, " +
			"and confirm commits that no replica has",
		"-- In synchronous_standby_names, put the standbys' names in place of * and " + applicationName + ". These are connected:\n" +
			"SELECT application_name FROM pg_stat_replication;",
	}
)

func tooOld(version string) *problem {
	return &problem{
		"the server is PostgreSQL " + version + ", and the stream needs 15 or later",
		"-- Upgrade the server, or cache with tags.",
	}
}

// noLogin cannot always tell a missing role from a wrong password, since the server does not say.
func noLogin(role, message string) *problem {
	return &problem{
		"the server refuses the stream's role: " + message,
		"-- If the role exists, check its password and pg_hba.conf. If not, create it, and then give it the DSN's password.\n" +
			`CREATE ROLE "` + strings.ReplaceAll(role, `"`, `""`) + `" LOGIN REPLICATION;`,
	}
}

func noRight(role string) *problem {
	return &problem{
		"the role " + role + " may not replicate",
		fmt.Sprintf("ALTER ROLE %[1]s REPLICATION; -- On RDS and Aurora: GRANT rds_replication TO %[1]s;", role),
	}
}

// noRoom is for max_replication_slots and max_wal_senders.
func noRoom(setting string, limit int) *problem {
	return &problem{
		fmt.Sprintf("%s is %d, and the stream takes one only if %d stay free for replicas and backups", setting, limit, reserve),
		fmt.Sprintf("ALTER SYSTEM SET %s = %d; -- Then restart the server. Each process needs one. Raise it on standbys first.",
			setting, limit+10),
	}
}

func unfitPublication(name string) *problem {
	return &problem{
		"the publication " + name + " leaves out an operation, or has publish_via_partition_root, which hides a partition's TRUNCATE",
		fmt.Sprintf("-- If others subscribe to it, name a new one in Config.Publication instead. Each of its tables needs a replica identity.\n"+
			`ALTER PUBLICATION "%s" SET (publish = 'insert, update, delete, truncate', publish_via_partition_root = false);`, name),
	}
}

func noPublication(name string) *problem {
	return &problem{
		"the publication " + name + " does not exist in this database",
		fmt.Sprintf(publishTables, name),
	}
}

// publishTables never says FOR ALL TABLES, because the server refuses to update a published table that has no replica
// identity, or from version 18 one whose identity has a generated column. A partitioned table passes its primary key on
// to new partitions, but no other identity.
const publishTables = `-- Run this as the tables' owner, who needs GRANT CREATE ON DATABASE unless it owns that too.
-- It publishes the tables that have a primary key or another replica identity.
-- A published table must keep that, or the server refuses its updates and deletes. Run it again after adding tables.
DO $$
DECLARE t regclass;
BEGIN
  IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = '%[1]s') THEN
    CREATE PUBLICATION "%[1]s";
  END IF;
  FOR t IN
    WITH fit AS (
      SELECT c.oid, c.relowner FROM pg_class c
      LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indisvalid AND i.indimmediate
        AND CASE c.relreplident WHEN 'd' THEN i.indisprimary WHEN 'i' THEN i.indisreplident END
      WHERE c.oid >= 16384 AND c.relpersistence = 'p'
        AND (c.relkind = 'r' AND (i.indrelid IS NOT NULL OR c.relreplident = 'f') OR c.relkind = 'p' AND i.indisprimary)
        AND NOT EXISTS (SELECT FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attgenerated <> ''
          AND (c.relreplident = 'f' OR a.attnum = ANY (i.indkey))))
    SELECT oid FROM fit WHERE pg_has_role(relowner, 'USAGE')
      AND NOT EXISTS (SELECT FROM pg_partition_tree(fit.oid) WHERE relid NOT IN (SELECT oid FROM fit))
    EXCEPT SELECT prrelid FROM pg_publication_rel r JOIN pg_publication p ON p.oid = r.prpubid WHERE pubname = '%[1]s'
  LOOP
    EXECUTE format('ALTER PUBLICATION "%[1]s" ADD TABLE ONLY %%s', t);
  END LOOP;
END $$;`
