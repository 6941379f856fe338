package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// The feed reader's statements. Every read is marked, and no write is.
const (
	feedsRead = "SELECT /* sqlcollapse */ "
	entryJoin = ` FROM entries e
		JOIN feeds f ON f.id = e.feed_id
		JOIN categories c ON c.id = f.category_id
		LEFT JOIN icons i ON i.id = f.icon_id
		JOIN users u ON u.id = e.user_id
		WHERE e.user_id = $1`
	entryColumns = "e.id, e.title, e.unread, e.starred, f.title, c.title, i.url, u.timezone"
	newestFirst  = " ORDER BY e.id DESC LIMIT 20"

	getUser     = feedsRead + "name, timezone FROM users WHERE id = $1"
	countUnread = feedsRead + "count(*) FROM entries WHERE user_id = $1 AND unread"
	listUnread  = feedsRead + entryColumns + entryJoin + " AND e.unread" + newestFirst
	listStarred = feedsRead + entryColumns + entryJoin + " AND e.starred" + newestFirst
	listOfFeed  = feedsRead + entryColumns + entryJoin + " AND e.feed_id = $2" + newestFirst
	getEntry    = feedsRead + entryColumns + ", e.content" + entryJoin + " AND e.id = $2"
	listFeeds   = feedsRead + "f.id, f.title, f.checked_at, c.title, i.url, u.timezone, count(*)" + entryJoin +
		" AND e.unread GROUP BY f.id, c.id, i.id, u.id ORDER BY f.id"

	noteLogin  = "UPDATE users SET last_login_at = now() WHERE id = $1"
	toggleRead = "UPDATE entries SET unread = NOT unread WHERE user_id = $1 AND id = $2"
	toggleStar = "UPDATE entries SET starred = NOT starred WHERE user_id = $1 AND id = $2"
	noteCheck  = "UPDATE feeds SET checked_at = now() WHERE user_id = $1 AND id = $2"
	addEntry   = "INSERT INTO entries (user_id, feed_id, id, title) VALUES ($1, $2, $3, 'news')"
	renameFeed = "UPDATE feeds SET title = $3 WHERE user_id = $1 AND id = $2"
	addFeed    = "INSERT INTO feeds (user_id, category_id, id, title) VALUES ($1, $2, $3, 'new feed')"
)

// ownerInJoins adds what the foreign keys leave unsaid: a user's entries are in that user's feeds and categories.
var ownerInJoins = strings.NewReplacer(
	"f.id = e.feed_id", "f.id = e.feed_id AND f.user_id = e.user_id",
	"c.id = f.category_id", "c.id = f.category_id AND c.user_id = e.user_id",
).Replace

type feedsCall struct {
	query string
	args  []any
}

func callOf(query string, args ...any) feedsCall { return feedsCall{query, args} }

func (c feedsCall) isRead() bool { return strings.HasPrefix(c.query, feedsRead) }

// feedsTraffic makes the same requests for each contender.
type feedsTraffic struct {
	*rand.Rand
	users, ages *rand.Zipf
	lastID      int64
}

func newFeedsTraffic(users int) *feedsTraffic {
	r := rand.New(rand.NewPCG(1, 1))
	return &feedsTraffic{Rand: r, users: rand.NewZipf(r, 1.1, 1, uint64(users-1)), ages: rand.NewZipf(r, 1.1, 1, 149), lastID: 1 << 32}
}

// request returns one request's statements. A third of them write, beyond the login, before they show a page.
func (t *feedsTraffic) request() []feedsCall {
	user := int64(t.users.Uint64())
	calls := []feedsCall{callOf(noteLogin, user), callOf(getUser, user)}
	if t.IntN(3) == 0 {
		calls = append(calls, t.write(user)...)
	}
	return append(calls, t.page(user), callOf(countUnread, user))
}

func (t *feedsTraffic) page(user int64) feedsCall {
	switch percent := t.IntN(100); {
	case percent < 40:
		return callOf(listUnread, user)
	case percent < 50:
		return callOf(listStarred, user)
	case percent < 65:
		return callOf(listOfFeed, user, t.feed(user))
	case percent < 85:
		return callOf(getEntry, user, t.entry(user))
	}
	return callOf(listFeeds, user)
}

func (t *feedsTraffic) write(user int64) []feedsCall {
	t.lastID++
	feed := t.feed(user)
	switch percent := t.IntN(100); {
	case percent < 60:
		return []feedsCall{callOf(toggleRead, user, t.entry(user))}
	case percent < 70:
		return []feedsCall{callOf(toggleStar, user, t.entry(user))}
	case percent < 90:
		return []feedsCall{callOf(noteCheck, user, feed)}
	case percent < 98:
		return []feedsCall{callOf(noteCheck, user, feed), callOf(addEntry, user, feed, t.lastID)}
	case percent < 99:
		return []feedsCall{callOf(renameFeed, user, feed, fmt.Sprint("feed ", t.lastID))}
	}
	return []feedsCall{callOf(addFeed, user, 1000*user, t.lastID)}
}

func (t *feedsTraffic) feed(user int64) int64 { return 1000*user + t.Int64N(10) }

// entry favours the new ones.
func (t *feedsTraffic) entry(user int64) int64 { return 1000*user + 149 - int64(t.ages.Uint64()) }
