package walcollapse

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/changes"
)

// versions is a sum that changes with each row of a catalog that is added, changed or removed, since a row's xmin is the
// transaction that wrote it. VACUUM and ANALYZE leave it alone.
const versions = `sum(hashtextextended(xmin::text, 0))`

// firstUserOID is the lowest OID of what initdb did not make.
const firstUserOID = "16384"

// commonQuestion describes what any plan may rest on. It reads no catalog that grows with the number of tables, except
// for the publication's list.
//
// A row that is added and removed between two checks leaves no trace in a sum, and roles have no xmin that we may read.
// The server's statistics count those changes, though up to some seconds late. Those of tables and types are of no use,
// since every temporary table moves them.
const commonQuestion = `SELECT /* walcollapse */ current_setting('synchronous_standby_names'), ` + publicationState + `,
	ARRAY[
		(SELECT sum(hashtextextended(concat_ws(',', oid, rolname, rolsuper, rolinherit, rolbypassrls), 0)) FROM pg_roles),
		(SELECT ` + versions + ` FROM pg_auth_members),
		(SELECT ` + versions + ` FROM pg_db_role_setting
			WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))),
		(SELECT ` + versions + ` FROM pg_database WHERE datname = current_database()),
		(SELECT ` + versions + ` FROM pg_namespace WHERE NOT ` + isTemporarySchema + `),
		(SELECT ` + versions + ` FROM pg_proc WHERE ` + isNotAsInstalled + ` AND NOT pg_is_other_temp_schema(pronamespace)),
		(SELECT ` + versions + ` FROM pg_operator WHERE oid >= ` + firstUserOID + `),
		(SELECT ` + versions + ` FROM pg_cast WHERE oid >= ` + firstUserOID + `),
		(SELECT ` + versions + ` FROM pg_collation WHERE oid >= ` + firstUserOID + `),
		(SELECT ` + versions + ` FROM pg_enum),
		(SELECT ` + versions + ` FROM pg_constraint WHERE conrelid = 0),
		(SELECT ` + versions + ` FROM pg_ts_dict),
		(SELECT ` + versions + ` FROM pg_ts_config WHERE oid >= ` + firstUserOID + `),
		(SELECT ` + versions + ` FROM pg_ts_config_map),
		extract(epoch FROM pg_conf_load_time()),
		pg_stat_get_tuples_updated('pg_authid'::regclass),
		pg_stat_get_tuples_deleted('pg_auth_members'::regclass),
		pg_stat_get_tuples_deleted('pg_namespace'::regclass),
		pg_stat_get_tuples_deleted('pg_proc'::regclass),
		pg_stat_get_tuples_deleted('pg_operator'::regclass),
		pg_stat_get_tuples_deleted('pg_cast'::regclass),
		pg_stat_get_tuples_deleted('pg_collation'::regclass),
		pg_stat_get_tuples_deleted('pg_policy'::regclass),
		pg_stat_get_tuples_deleted('pg_inherits'::regclass)]`

// publicationState has the partitioned tables of the published schemas too. When one is moved there, a server that is
// already streaming does not notice that its partitions are now published.
const publicationState = `(SELECT concat_ws(',', xmin,
		(SELECT ` + versions + ` FROM pg_publication_rel WHERE prpubid = p.oid),
		(SELECT ` + versions + ` FROM pg_publication_namespace WHERE pnpubid = p.oid),
		(SELECT ` + versions + ` FROM pg_class WHERE oid = ANY (ARRAY(SELECT partrelid FROM pg_partitioned_table
				WHERE EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid)))
			AND relnamespace = ANY (ARRAY(SELECT pnnspid FROM pg_publication_namespace WHERE pnpubid = p.oid))))
	FROM pg_publication p WHERE pubname = $1)`

// isNotAsInstalled passes over the rows that initdb's first transaction wrote, which is nearly all built-in functions. It
// is quick because it reads no column.
const isNotAsInstalled = `xmin <> '1'`

const isTemporarySchema = `(starts_with(nspname, 'pg_temp_') OR starts_with(nspname, 'pg_toast_temp_'))`

type commonState struct {
	standbyNames string
	publication  string
	rest         string
}

func readCommon(ctx context.Context, c *conn, publication string) (commonState, error) {
	row, err := c.askRow(ctx, commonQuestion, publication)
	if err != nil {
		return commonState{}, err
	}
	return commonState{standbyNames: row[0], publication: row[1], rest: row[2]}, nil
}

// An objectState is zero for a relation that has been dropped.
type objectState struct {
	definition string

	// writer is the xmin of the relation's row in pg_class. It shows a change that was undone, or that rewrote the table
	// and left all else the same. It is apart from definition because TRUNCATE moves it too.
	writer string
}

// objectsQuestion finds each row by an index, so that its cost does not depend on the size of the schema.
const objectsQuestion = `SELECT /* walcollapse */
	CASE WHEN o.schema <> 0 THEN (SELECT oid::text FROM pg_class WHERE relname = c.relname AND relnamespace = o.schema)
	WHEN c.oid IS NOT NULL THEN ROW(c.relname, c.relnamespace, c.relowner, c.relacl, c.relkind, c.relpersistence, c.reloptions,
		c.relrowsecurity, c.relforcerowsecurity, c.relreplident, c.relispartition,
		(SELECT ` + versions + ` FROM pg_attribute WHERE attrelid = c.oid),
		(SELECT ` + versions + ` FROM pg_policy WHERE polrelid = c.oid),
		(SELECT ` + versions + ` FROM pg_rewrite WHERE ev_class = c.oid),
		(SELECT ` + versions + ` FROM pg_index WHERE indrelid = c.oid),
		(SELECT ` + versions + ` FROM pg_constraint WHERE conrelid = c.oid),
		(SELECT ` + versions + ` FROM pg_inherits WHERE inhparent = c.oid),
		(SELECT ` + versions + ` FROM pg_inherits WHERE inhrelid = c.oid),
		(` + typesOfColumns + `))::text END,
	CASE WHEN o.schema = 0 THEN c.xmin END
	FROM unnest($1::oid[], $2::oid[]) WITH ORDINALITY AS o (relation, schema, place)
	LEFT JOIN LATERAL (SELECT xmin, * FROM pg_class WHERE oid = o.relation OFFSET 0) c ON true
	ORDER BY o.place`

// typesOfColumns follows the user's own types through arrays, domains and fields. A new field changes a value's text.
const typesOfColumns = `WITH RECURSIVE used (type, xmin) AS (
		SELECT atttypid, xmin::text FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= ` + firstUserOID + `
		UNION
		SELECT part.* FROM used, LATERAL (SELECT xmin, * FROM pg_type WHERE oid = used.type OFFSET 0) t, LATERAL (
			VALUES (t.typelem, t.xmin::text), (t.typbasetype, t.xmin::text)
			UNION ALL
			SELECT atttypid, xmin::text FROM pg_attribute WHERE attrelid = t.typrelid) part
		WHERE used.type >= ` + firstUserOID + `)
	SELECT ` + versions + ` FROM used`

// readObjects returns a state for each object, in the same order.
func readObjects(ctx context.Context, c *conn, objects []changes.Object) ([]objectState, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	var relations, schemas []string
	for _, o := range objects {
		relations = append(relations, formatID(o.Relation))
		schemas = append(schemas, formatID(o.Schema))
	}
	rows, err := c.ask(ctx, objectsQuestion, "{"+strings.Join(relations, ",")+"}", "{"+strings.Join(schemas, ",")+"}")
	if err != nil {
		return nil, err
	}
	if len(rows) != len(objects) {
		return nil, fmt.Errorf("the server described %d objects of %d", len(rows), len(objects))
	}
	states := make([]objectState, len(rows))
	for i, row := range rows {
		states[i] = objectState{definition: row[0], writer: row[1]}
	}
	return states, nil
}

func formatID(id uint32) string { return strconv.FormatUint(uint64(id), 10) }
