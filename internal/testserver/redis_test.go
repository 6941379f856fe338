package testserver

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

func TestRedis(t *testing.T)  { testRedisServer(t, Redis(t)) }
func TestValkey(t *testing.T) { testRedisServer(t, Valkey(t)) }

func testRedisServer(t *testing.T, s *RedisServer) {
	mustCommand(t, s.Addr, "SET k v")

	s.Pause()
	if _, err := redisCommand(s.Addr, "PING", 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("paused: got %v, want no answer", err)
	}
	s.Resume()
	if got := mustCommand(t, s.Addr, "GET k"); got != "v" {
		t.Errorf("resumed: got %q, want v", got)
	}

	s.Pause()
	s.Stop()
	if _, err := redisCommand(s.Addr, "PING", patience); err == nil {
		t.Error("a stopped server answered")
	}
	s.Start()
	if got := mustCommand(t, s.Addr, "GET k"); got != "" {
		t.Errorf("restarted: got %q, want nothing", got)
	}
}

func TestReplicaLags(t *testing.T) {
	primary := Redis(t)
	mustCommand(t, primary.Addr, "SET k old")
	replica := primary.Replica()
	replica.Lag()
	mustCommand(t, primary.Addr, "SET k new")
	replica.Promote()
	if got := mustCommand(t, replica.Addr, "GETSET k own"); got != "old" {
		t.Errorf("got %q, want old", got)
	}
}

func TestRedisCluster(t *testing.T) {
	addrs := Addrs(RedisCluster(t))
	// The keys hash to slots 3300, 7365 and 15495.
	for owner, key := range []string{"b", "c", "a"} {
		for i, addr := range addrs {
			_, err := redisCommand(addr, "SET "+key+" v", patience)
			if i == owner && err != nil {
				t.Errorf("%s on its node: %v", key, err)
			}
			if i != owner && (err == nil || !strings.HasSuffix(err.Error(), addrs[owner])) {
				t.Errorf("%s on node %d: got %v, want a redirect to %s", key, i, err, addrs[owner])
			}
		}
	}
}
