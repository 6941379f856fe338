package plan

import (
	"fmt"
	"slices"
	"strings"
)

// checkTables refuses a statement unless the stream carries every change to the tables that it scans.
func checkTables(t *tree, f *facts, publicationName string) error {
	var missing []*relation
	for _, scan := range t.scans {
		r := scan.table
		if err := checkStreamable(r); err != nil {
			return err
		}
		if !r.Published && !slices.Contains(missing, r) {
			missing = append(missing, r)
		}
	}
	p := f.Publication
	switch {
	case len(t.scans) == 0:
		return nil
	case p == nil:
		return refuse("there is no publication %s", publicationName)
	case !p.Complete:
		return refuse("the publication %s does not publish all of insert, update, delete and truncate", p.Quoted)
	case len(missing) > 0:
		return refuseUnpublished(missing, p, f.Version)
	}
	for _, scan := range t.scans {
		if err := checkPublished(scan.table, p, f.Version); err != nil {
			return err
		}
	}
	return nil
}

func checkStreamable(r *relation) error {
	var what string
	switch {
	case r.Kind == "m":
		what = "the materialized view"
	case r.Kind == "S":
		what = "the sequence"
	case r.Persistence == "t":
		what = "the temporary table"
	case r.Persistence == "u":
		what = "the unlogged table"
	case r.Kind != "r" || !r.Heap:
		what = "the specially stored table"
	case slices.ContainsFunc(r.Columns, func(c *column) bool { return slices.Contains(catalogTypes, strings.TrimSuffix(c.Type, "[]")) }):
		return refuse("%s has a column that shows names from the catalog, whose changes are not streamed", r.Quoted)
	default:
		return nil
	}
	return refuse("it reads %s %s, whose changes are not streamed", what, r.Quoted)
}

func checkPublished(r *relation, p *publication, version int) error {
	switch {
	case r.Filtered:
		return refuse("the publication %s has only some rows or columns of %s", p.Quoted, r.Quoted)
	case r.Partition && p.ViaRoot:
		return &refusal{
			why:    fmt.Sprintf("the publication %s does not send the changes of the partition %s under its own name", p.Quoted, r.Quoted),
			remedy: fmt.Sprintf("ALTER PUBLICATION %s SET (publish_via_partition_root = false);", p.Quoted),
		}
	case !r.hasIdentity() && mergeSkipsIdentityCheck(version):
		return refuse("%s has no primary key or other replica identity, so this version of PostgreSQL would not stream what a MERGE deletes", r.Quoted)
	}
	return nil
}

// mergeSkipsIdentityCheck reports whether MERGE can delete from a published table that has no replica identity. Later
// versions refuse that, as they do a DELETE.
func mergeSkipsIdentityCheck(version int) bool {
	major, minor := version/10000, version%10000
	return major == 15 && minor < 15 || major == 16 && minor < 11 || major == 17 && minor < 7
}

// refuseUnpublished gives SQL only if the application's updates go on working after it. Those of a published table fail
// unless it has a replica identity.
func refuseUnpublished(tables []*relation, p *publication, version int) error {
	why := fmt.Sprintf("the publication %s lacks %s", p.Quoted, tables[0].Quoted)
	if len(tables) > 1 {
		why += fmt.Sprintf(" and %d more", len(tables)-1)
	}
	var remedy, names []string
	for _, r := range tables {
		switch {
		case r.hasSafeIdentity(version):
		case r.mayBeFull(version):
			remedy = append(remedy, fullIdentity(r))
		default:
			return refuse("%s; %s first needs a primary key as its replica identity, or its updates would fail once it is published", why, r.Quoted)
		}
		names = append(names, "ONLY "+r.Quoted)
	}
	remedy = append(remedy,
		fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s;", p.Quoted, strings.Join(names, ", ")),
		"-- A published table must keep its primary key or other replica identity, or its updates fail.")
	return &refusal{why: why, remedy: strings.Join(remedy, "\n")}
}
