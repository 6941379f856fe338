package testserver

import (
	"fmt"
	"strings"
	"time"
)

const clusterSize, clusterSlots = 3, 16384

// RedisCluster starts a cluster of three masters that lasts until the test
// ends, and returns them once each serves its third of the slots.
// That takes over two seconds, which Redis makes a new master wait. It needs
// Redis 7 or later.
func RedisCluster(t TB) []*RedisServer {
	t.Helper()
	return newCluster(t, find(t, "redis-server", missingRedis))
}

// ValkeyCluster is RedisCluster for Valkey.
func ValkeyCluster(t TB) []*RedisServer {
	t.Helper()
	return newCluster(t, find(t, "valkey-server", missingValkey))
}

// Addrs returns the address of each server.
func Addrs(servers []*RedisServer) (addrs []string) {
	for _, s := range servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

func newCluster(t TB, path string) (nodes []*RedisServer) {
	t.Helper()
	for i := range clusterSize {
		node := newClusterNode(t, path)
		// Distinct epochs spare the nodes a round of conflict resolution.
		mustCommand(t, node.Addr, "CLUSTER SET-CONFIG-EPOCH %d", i+1)
		mustCommand(t, node.Addr, "CLUSTER ADDSLOTSRANGE %d %d",
			i*clusterSlots/clusterSize, (i+1)*clusterSlots/clusterSize-1)
		for _, peer := range nodes {
			peer.meet(node)
		}
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.await("CLUSTER INFO", "cluster_state:ok")
	}
	return nodes
}

// newClusterNode picks the bus port itself because the default, the client
// port plus 10000, can be taken or out of range.
func newClusterNode(t TB, path string) *RedisServer {
	t.Helper()
	s := &RedisServer{t: t, path: path}
	r := redisRecipe(path)
	standalone := r.command
	r.setup = func(string, string) (err error) {
		s.busPort, err = freePort()
		return err
	}
	r.command = func(dir, port string) []string {
		return append(standalone(dir, port),
			"--cluster-enabled", "yes", "--cluster-port", s.busPort, "--cluster-announce-ip", loopback)
	}
	s.daemon = launchFor(t, r)
	s.Addr = s.daemon.addr()
	return s
}

func (s *RedisServer) meet(other *RedisServer) {
	s.t.Helper()
	mustCommand(s.t, s.Addr, "CLUSTER MEET %s %s %s", loopback, other.daemon.port, other.busPort)
}

// await repeats a command until its reply contains want.
func (s *RedisServer) await(command, want string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		reply := mustCommand(s.t, s.Addr, "%s", command)
		if strings.Contains(reply, want) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("testserver: %s lacks %s after %v:\n%s", command, want, patience, reply)
		}
	}
}

func mustCommand(t TB, addr, format string, args ...any) string {
	t.Helper()
	command := fmt.Sprintf(format, args...)
	reply, err := redisCommand(addr, command, patience)
	if err != nil {
		t.Fatalf("testserver: %s: %v", command, err)
	}
	return reply
}
