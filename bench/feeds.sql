-- A feed reader with no row policy. $users stands for their number.

CREATE TABLE users (
    id            bigint PRIMARY KEY,
    name          text NOT NULL,
    timezone      text NOT NULL,
    last_login_at timestamptz
);

CREATE TABLE categories (
    id      bigint PRIMARY KEY,
    user_id bigint NOT NULL REFERENCES users,
    title   text NOT NULL
);

CREATE TABLE icons (
    id  bigint PRIMARY KEY,
    url text NOT NULL
);

CREATE TABLE feeds (
    id          bigint PRIMARY KEY,
    user_id     bigint NOT NULL REFERENCES users,
    category_id bigint NOT NULL REFERENCES categories,
    icon_id     bigint REFERENCES icons,
    title       text NOT NULL,
    checked_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON feeds (user_id);

-- Its rows are too wide for REPLICA IDENTITY FULL to be advised.
CREATE TABLE entries (
    id      bigint PRIMARY KEY,
    user_id bigint NOT NULL REFERENCES users,
    feed_id bigint NOT NULL REFERENCES feeds,
    title   text NOT NULL,
    content text NOT NULL DEFAULT repeat('Some words. ', 100),
    unread  boolean NOT NULL DEFAULT true,
    starred boolean NOT NULL DEFAULT false
);
CREATE INDEX ON entries (user_id, id);
CREATE INDEX ON entries (feed_id, id);

-- A user has 3 categories, 10 feeds and 150 entries. Their ids begin at 1,000 times the user's.
INSERT INTO users SELECT n, 'user ' || n, 'UTC' FROM generate_series(0, $users - 1) n;
INSERT INTO icons SELECT n, '/icons/' || n FROM generate_series(0, 99) n;
INSERT INTO categories SELECT 1000 * id + n, id, 'category ' || n FROM users, generate_series(0, 2) n;
INSERT INTO feeds SELECT 1000 * id + n, id, 1000 * id + n % 3, (id + n) % 100, 'feed ' || n FROM users, generate_series(0, 9) n;
INSERT INTO entries (id, user_id, feed_id, title, unread, starred)
    SELECT 1000 * id + n, id, 1000 * id + n % 10, 'entry ' || n, n % 7 < 4, n % 9 = 0 FROM users, generate_series(0, 149) n;
ANALYZE users, categories, icons, feeds, entries;

CREATE PUBLICATION sqlcollapse FOR TABLE users, categories, icons, feeds, entries;
