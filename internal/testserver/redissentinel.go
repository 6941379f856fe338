package testserver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// SentinelMaster is the name under which a Sentinel knows its primary.
const SentinelMaster = "primary"

// Sentinel starts a Sentinel that watches s, and a replica for it to promote once s has been silent for downAfter.
// It returns when the Sentinel knows the replica.
func (s *RedisServer) Sentinel(downAfter time.Duration) (sentinel, replica *RedisServer) {
	s.t.Helper()
	replica = s.Replica()
	config := fmt.Sprintf("sentinel monitor %[1]s %[2]s %[3]s 1\nsentinel down-after-milliseconds %[1]s %[4]d\n",
		SentinelMaster, loopback, s.daemon.port, downAfter.Milliseconds())
	r := redisRecipe(s.path)
	r.setup = func(dir, _ string) error {
		path := filepath.Join(dir, "sentinel.conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			return err
		}
		return giveToServer(path)
	}
	r.command = func(dir, port string) []string {
		return []string{s.path, filepath.Join(dir, "sentinel.conf"), "--sentinel", "--bind", loopback, "--port", port}
	}
	r.ready = "+slave"
	d := launchFor(s.t, r)
	return &RedisServer{Addr: d.addr(), t: s.t, daemon: d, path: s.path}, replica
}

// IsPrimary reports whether s has been promoted, or never was a replica.
func (s *RedisServer) IsPrimary() bool {
	info, _ := redisCommand(s.Addr, "INFO replication", patience) // a Sentinel closes all connections as it promotes
	return strings.Contains(info, "role:master")
}
