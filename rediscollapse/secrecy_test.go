package rediscollapse

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/internal/fakedb"
	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// A recordedConn copies what a client sends.
type recordedConn struct {
	net.Conn
	sent *logBook
}

func (c recordedConn) Write(p []byte) (int, error) {
	_, _ = c.sent.Write(p)
	return c.Conn.Write(p)
}

// A keySpy notes the plain hashes that a Connector gives its Fleet.
type keySpy struct {
	sqlcollapse.ForgettingFleet
	hashes *[]string
}

func (s keySpy) Join(ctx context.Context, call sqlcollapse.FleetCall) (sqlcollapse.FleetAnswer, error) {
	*s.hashes = append(*s.hashes, string(call.Key[:]))
	for _, n := range slices.Concat(call.Names, call.Tags) {
		*s.hashes = append(*s.hashes, fmt.Sprint(n), string(binary.BigEndian.AppendUint64(nil, n)), string(binary.LittleEndian.AppendUint64(nil, n)))
	}
	return s.ForgettingFleet.Join(ctx, call)
}

func TestServerLearnsNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		var sent logBook
		client := redis.NewClient(&redis.Options{Addr: r.server.Addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return recordedConn{conn, &sent}, err
		}})
		defer client.Close()
		fleet, err := New(client, Config{Namespace: "private-namespace", Secret: secret, Timeout: never})
		check(t, err)

		var hashes []string
		fake := &fakedb.DB{Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			if call.Args[0].Value == "private-failure" {
				return nil, errors.New("private-error")
			}
			return fakedb.Table([]string{"private-column"}, []driver.Value{"private-row"}), nil
		}}
		ctx := tagged(sqlcollapse.WithScope(t.Context(), "private-scope"), "private-tag")
		for i := range 2 {
			c, err := sqlcollapse.NewConnector(fake.Connector(), sqlcollapse.Config{Fleet: keySpy{fleet.(sqlcollapse.ForgettingFleet), &hashes}})
			check(t, err)
			db, row := sql.OpenDB(c), ""
			const query = "SELECT 'private-literal' FROM private_table WHERE a = ?"
			if db.QueryRowContext(ctx, query, "private-failure").Scan(&row) == nil {
				t.Error("the failure was lost")
			}
			check(t, db.QueryRowContext(ctx, query, "private-argument").Scan(&row))
			if i == 1 {
				c.ForgetScope(ctx)
				check(t, c.ForgetTags(ctx, "private-tag"))
			}
			check(t, db.Close())
		}
		if n := fake.Counts().Queries; n != 3 {
			t.Fatalf("%d queries, want two failures and one result that passed through the server", n)
		}
		for _, private := range append(hashes, "private", string(secret)) {
			if text := sent.String(); strings.Contains(text, private) || strings.Contains(text, hex.EncodeToString([]byte(private))) {
				t.Errorf("the server was sent %q", private)
			}
		}
	})
}

// keep has n execute or fetch quick for key, and returns the execution that answered.
func (n *node) keep(key int) int64 {
	n.t.Helper()
	got, err := n.askUnder(sqlcollapse.Allow(n.t.Context(), sqlcollapse.MaxAge(never)), quick, key).wait()
	check(n.t, err)
	return got
}

// onlyResult returns the key and the value of the one entry on the server.
func (r *rig) onlyResult() (string, []byte) {
	r.t.Helper()
	keys := r.admin.Keys(r.t.Context(), "*:result").Val()
	if len(keys) != 1 {
		r.t.Fatalf("the results are %v, want one", keys)
	}
	return keys[0], []byte(r.admin.Get(r.t.Context(), keys[0]).Val())
}

func TestBadEntryIsAMiss(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		ctx := t.Context()
		entryOf := func(cfg Config, key int) (string, []byte) {
			for _, key := range r.admin.Keys(ctx, "*:result").Val() {
				check(t, r.admin.Del(ctx, key).Err())
			}
			r.node(setup{fleet: cfg}).keep(key)
			return r.onlyResult()
		}
		key, good := entryOf(Config{}, 1)
		edit := func(at int, b byte) []byte { entry := bytes.Clone(good); entry[at] = b; return entry }
		entries := map[string][]byte{
			"altered":      edit(len(good)-20, ^good[len(good)-20]),
			"made younger": edit(17, '0'+(good[17]-'0'+1)%10),
			"version 1":    edit(0, '1'),
			"version 3":    edit(0, '3'),
			"cut short":    good[:len(good)-1],
			"header only":  good[:headerSize],
			"empty":        {},
			"junk":         []byte("junk"),
		}
		_, entries["another key's"] = entryOf(Config{}, 2)
		// On this server, a fleet with another secret would stop all caching.
		elsewhere := newRig(t, testserver.Redis(t))
		elsewhere.node(setup{fleet: Config{Secret: bytes.ToUpper(secret)}}).keep(1)
		_, entries["another secret's"] = elsewhere.onlyResult()
		_, entries["another namespace's"] = entryOf(Config{Namespace: "other"}, 1)

		check(t, r.admin.Set(ctx, key, good, never).Err())
		if got := r.node(setup{}).keep(1); got != 1 {
			t.Fatalf("the good entry gave execution %d", got)
		}
		wantMiss := func(name string) {
			n, next := r.node(setup{}), r.executions.Load()+1
			if got := n.keep(1); got != next || n.stats().FleetErrors != 0 {
				t.Errorf("%s: got execution %d and %+v, want a miss", name, got, n.stats())
			}
			if got := r.node(setup{}).keep(1); got != next {
				t.Errorf("%s: the entry was not replaced", name)
			}
		}
		for name, entry := range entries {
			check(t, r.admin.Set(ctx, key, entry, never).Err())
			wantMiss(name)
		}
		check(t, errors.Join(r.admin.Del(ctx, key).Err(), r.admin.LPush(ctx, key, "x").Err()))
		wantMiss("a list")
	})
}

func TestOtherFleetsAndScopesShareNothing(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		for i, cfg := range []Config{{}, {Namespace: "other"}, {Secret: bytes.ToUpper(secret)}} {
			if got := r.node(setup{fleet: cfg}).keep(1); got != int64(i+1) {
				t.Errorf("fleet %d got execution %d", i+1, got)
			}
		}
		ctx := sqlcollapse.Allow(t.Context(), sqlcollapse.MaxAge(never))
		answeredBy(4, r.node(setup{}).askUnder(sqlcollapse.WithScope(ctx, "tenant"), quick, 1))

		// Another driver may give the same query other Go types.
		c, err := sqlcollapse.NewConnector(otherDriver{(&fakedb.DB{Handle: r.handle}).Connector()}, sqlcollapse.Config{Fleet: r.node(setup{}).fleet})
		check(t, err)
		db := sql.OpenDB(c)
		defer db.Close()
		answeredBy(5, (&node{DB: db, t: t}).askUnder(ctx, quick, 1))
	})
}

type tenantKey struct{}

// Each connection takes its tenant from the context, as one under row-level security would.
func TestTenantsWithoutAScopeGetTheirOwnRows(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		hook := func(ctx context.Context, c *fakedb.Conn) error { c.Session = ctx.Value(tenantKey{}); return nil }
		fake := &fakedb.DB{OnConnect: hook, OnReset: hook, Handle: func(_ context.Context, call *fakedb.Call) (*fakedb.Result, error) {
			return fakedb.Row(call.Conn.Session), nil
		}}
		// Each process begins with another tenant, before it knows what its hook reads.
		tenants := []int64{1, 2, 3}
		for first := range tenants {
			c, err := sqlcollapse.NewConnector(fake.Connector(), sqlcollapse.Config{Fleet: r.fleet(setup{})})
			check(t, err)
			n := &node{DB: sql.OpenDB(c), t: t}
			defer n.DB.Close()
			for _, tenant := range slices.Concat(tenants[first:], tenants) {
				answeredBy(tenant, n.askUnder(sqlcollapse.Allow(context.WithValue(t.Context(), tenantKey{}, tenant), keptLong), quick))
			}
			if first > 0 && c.Stats().FleetResults == 0 {
				t.Errorf("process %d got no result from the fleet", first)
			}
		}
	})
}

type otherDriver struct{ driver.Connector }

func (d otherDriver) Driver() driver.Driver            { return d }
func (d otherDriver) Open(string) (driver.Conn, error) { return d.Connect(context.Background()) }

func TestEveryKeyExpires(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		ctx, seen := t.Context(), map[string]bool{}
		inspect := func() {
			t.Helper()
			for _, key := range r.admin.Keys(ctx, "*").Val() {
				if ttl := r.admin.PTTL(ctx, key).Val(); ttl == -1 || ttl > 2*never+giveUp {
					t.Errorf("%s has the TTL %v", key, ttl)
				}
				seen[strings.Split(key, ":")[3]] = true
			}
		}
		a, b := r.node(setup{}), r.node(setup{})
		x, calls := r.gather(a, b)
		inspect()
		x.succeed()
		answeredBy(1, calls...)
		inspect()

		x, calls = r.gather(a, b)
		x.fail(errors.New("failed"))
		r.nextRun().succeed()
		answeredBy(3, calls[1])
		inspect()

		for key, end := range []func(*lease){
			(*lease).Decline,
			func(l *lease) { l.release("cancel", cancelFor) },
		} {
			answer, err := a.fleet.Join(ctx, sqlcollapse.FleetCall{Key: [32]byte{byte(key)}})
			check(t, err)
			end(answer.Lease.(*lease))
			inspect()
		}
		a.ForgetAll()
		inspect()
		if fmt.Sprint(seen) != "map[clock:true head:true leases:true log:true name:true polls:true presence:true result:true void:true waiters:true]" {
			t.Errorf("saw only %v", seen)
		}
	})
}
