CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('good', 'bad');
CREATE DOMAIN ref AS bigint;
CREATE DOMAIN deep_ref AS ref;
CREATE DOMAIN code AS varchar(3);

CREATE TABLE users (id bigint PRIMARY KEY, org int NOT NULL, name text, seen timestamptz, age int);
CREATE TABLE feeds (id bigint PRIMARY KEY, owner bigint NOT NULL, title text, hidden bool, size int);
CREATE INDEX ON feeds (owner) WHERE NOT hidden;
CREATE INDEX ON feeds (size);
CREATE TABLE members (org int, login text, note text, PRIMARY KEY (org, login));
CREATE TABLE kinds (
	i2 smallint, i4 int, i8 bigint, u uuid, b bool, t text, v varchar(20), e mood, d deep_ref, co code,
	ci citext, n numeric, ch char(3), ts timestamptz);
CREATE TABLE measures (i8 real);
CREATE TABLE offers (id bigint PRIMARY KEY, sku varchar(20), price real);
CREATE TABLE "Odd Name" ("The Id" int PRIMARY KEY, "and" text, other int);
CREATE TABLE computed (id int PRIMARY KEY, a int, twice int GENERATED ALWAYS AS (a * 2) STORED, b int);

CREATE TABLE parts (id int, k int, v int, w int, PRIMARY KEY (id, k)) PARTITION BY LIST (k);
CREATE TABLE parts_a PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE parts_b (w int, v int, k int NOT NULL, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_b FOR VALUES IN (2);
CREATE TABLE no_parts (id int) PARTITION BY LIST (id);
CREATE TABLE base (id int, k int);
CREATE TABLE derived (extra int, CHECK (k = 1)) INHERITS (base);

-- A view that was made before two columns swapped their names.
CREATE TABLE swapped (a int, b int, k int) PARTITION BY LIST (k);
CREATE TABLE swapped_a PARTITION OF swapped DEFAULT;
CREATE VIEW before_swap AS SELECT a, k FROM swapped;
ALTER TABLE swapped RENAME a TO c;
ALTER TABLE swapped RENAME b TO a;
ALTER TABLE swapped RENAME c TO b;

CREATE VIEW shown AS SELECT * FROM feeds WHERE NOT hidden;
CREATE VIEW part_values AS SELECT id, v FROM parts;
CREATE VIEW renaming AS SELECT f.id FROM feeds f(owner, id);
CREATE VIEW recent AS SELECT id FROM users WHERE seen > now() - interval '1 hour';
CREATE VIEW timed_limit AS SELECT id FROM users LIMIT extract(second FROM current_timestamp);
CREATE MATERIALIZED VIEW frozen AS SELECT id FROM users;
CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY);
CREATE SEQUENCE counter;
CREATE TABLE registry (id int PRIMARY KEY, target regclass);
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE remote (id int) SERVER files OPTIONS (filename 'PG_VERSION');

CREATE FUNCTION tenant() RETURNS int LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('app.tenant', true), '')::int $$;
CREATE FUNCTION folded_tenant() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN current_setting('app.tenant'); END $$;
CREATE FUNCTION folded_setting(text) RETURNS int LANGUAGE sql IMMUTABLE AS $$ SELECT current_setting($1)::int $$;
CREATE FUNCTION folded_through(int) RETURNS int LANGUAGE sql IMMUTABLE AS $$ SELECT tenant() + $1 $$;
CREATE FUNCTION folded_size(int) RETURNS int LANGUAGE sql IMMUTABLE AS $$ SELECT size FROM feeds WHERE id = $1 $$;
CREATE FUNCTION doubled(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN $1 * 2; END $$;
CREATE FUNCTION page_size() RETURNS int LANGUAGE sql STABLE AS $$ SELECT max(size) FROM feeds $$;
CREATE FUNCTION opaque(int) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN $1; END $$;
CREATE FUNCTION feeds_of(bigint) RETURNS SETOF feeds LANGUAGE sql STABLE AS $$ SELECT * FROM feeds WHERE owner = $1 $$;
CREATE FUNCTION strict_feeds_of(bigint) RETURNS SETOF feeds LANGUAGE sql STABLE STRICT AS $$ SELECT * FROM feeds WHERE owner = $1 $$;
CREATE FUNCTION first_feed() RETURNS int LANGUAGE sql STABLE AS $$ SELECT id FROM feeds_of(1) $$;
CREATE FUNCTION feed_count(users) RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT count(*) FROM feeds WHERE owner = $1.id $$;
CREATE FUNCTION since(timestamptz DEFAULT now()) RETURNS timestamptz LANGUAGE sql STABLE AS $$ SELECT $1 $$;
CREATE FUNCTION initcap(int) RETURNS text LANGUAGE sql STABLE AS $$ SELECT title FROM feeds WHERE id = $1 $$;
CREATE FUNCTION owns(bigint, bigint) RETURNS bool LANGUAGE sql STABLE AS $$ SELECT EXISTS (SELECT FROM feeds WHERE owner = $1 AND id = $2) $$;
CREATE OPERATOR ### (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = owns);
CREATE FUNCTION add_size(bigint, bigint) RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT $1 + size FROM feeds WHERE id = $2 $$;
CREATE AGGREGATE total_size(bigint) (SFUNC = add_size, STYPE = bigint, INITCOND = 0);
CREATE FUNCTION unpadded(char) RETURNS text LANGUAGE sql STABLE AS $$ SELECT $1::text $$;
CREATE AGGREGATE product(int) (SFUNC = int4mul, STYPE = int);
CREATE TYPE label AS (title text);
CREATE FUNCTION to_label(bigint) RETURNS label LANGUAGE sql STABLE AS $$ SELECT title FROM feeds WHERE id = $1 $$;
CREATE CAST (bigint AS label) WITH FUNCTION to_label;

-- An = that takes different values for equal.
CREATE DOMAIN rough AS int;
CREATE FUNCTION near(rough, int) RETURNS bool LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN abs($1 - $2) < 2; END $$;
CREATE OPERATOR = (LEFTARG = rough, RIGHTARG = int, FUNCTION = near);
CREATE TABLE estimates (id int, r rough);

CREATE COLLATION loose (PROVIDER = icu, LOCALE = 'und-u-ks-level2', DETERMINISTIC = false);
CREATE TABLE mails (id int, address text COLLATE loose);
CREATE DOMAIN any_case AS text COLLATE loose;
CREATE FUNCTION named(any_case) RETURNS SETOF users LANGUAGE sql STABLE AS $$ SELECT * FROM users WHERE name = $1 $$;
CREATE FUNCTION in_any_case(text) RETURNS any_case LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN $1; END $$;
CREATE TYPE contact AS (address text COLLATE loose);
CREATE TABLE cards (id int, main contact, others contact[]);

-- Casts that change a value's text.
CREATE TYPE grade AS ENUM ('a', 'b');
CREATE FUNCTION shout(grade) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN upper(format('%s', $1)); END $$;
CREATE FUNCTION to_grade(text) RETURNS grade LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN enum_first(NULL::grade); END $$;
CREATE CAST (grade AS text) WITH FUNCTION shout;
CREATE CAST (text AS grade) WITH FUNCTION to_grade;
CREATE TABLE marks (id int, g grade);

CREATE TABLE by_cast (id int PRIMARY KEY, org int NOT NULL, body text, extra int);
CREATE TABLE by_helper (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_select (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_text (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_list (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_member (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_either (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_folded (LIKE by_cast INCLUDING ALL);
CREATE TABLE by_role (LIKE by_cast INCLUDING ALL);
CREATE POLICY p ON by_cast USING (org = current_setting('app.tenant')::bigint);
CREATE POLICY others ON by_cast TO pg_monitor USING (now() IS NULL);
CREATE POLICY writes ON by_cast FOR DELETE USING (now() IS NULL);
CREATE POLICY p ON by_helper USING (org = tenant());
CREATE POLICY p ON by_select USING (org = (SELECT tenant()));
CREATE POLICY p ON by_text USING (org::text = current_setting('App.Tenant', true));
CREATE POLICY p ON by_list USING (org = ANY (current_setting('app.tenants')::int[]));
CREATE POLICY p ON by_member USING (org IN (SELECT org FROM members WHERE login = current_setting('app.login')));
CREATE POLICY p ON by_either USING (org = tenant());
CREATE POLICY public ON by_either USING (extra = 1);
CREATE POLICY p ON by_folded USING (org = folded_tenant());
CREATE POLICY p ON by_role USING (pg_has_role(body, 'member'));

DO $$
DECLARE t regclass;
BEGIN
	FOR t IN SELECT oid FROM pg_class WHERE relname LIKE 'by\_%' AND relkind = 'r' LOOP
		EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', t);
	END LOOP;
	-- On older minor versions a table needs a replica identity to be cached.
	FOR t IN SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND NOT relhasindex LOOP
		EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', t);
	END LOOP;
END $$;

CREATE PUBLICATION sqlcollapse FOR ALL TABLES;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO pg_read_all_settings;
GRANT SELECT ON counter TO pg_read_all_settings;
CREATE TABLE secret (id int);
