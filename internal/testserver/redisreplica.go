package testserver

// Replica starts a replica of s, in its cluster if it has one, and returns once that is in step.
func (s *RedisServer) Replica() *RedisServer {
	s.t.Helper()
	mustCommand(s.t, s.Addr, "CONFIG SET repl-diskless-sync-delay 0")
	var replica *RedisServer
	if s.busPort == "" {
		replica = newRedisServer(s.t, s.path)
		mustCommand(s.t, replica.Addr, "REPLICAOF %s %s", loopback, s.daemon.port)
	} else {
		replica = newClusterNode(s.t, s.path)
		replica.meet(s)
		id := mustCommand(s.t, s.Addr, "CLUSTER MYID")
		replica.await("CLUSTER NODES", id)
		mustCommand(s.t, replica.Addr, "CLUSTER REPLICATE %s", id)
		replica.await("CLUSTER INFO", "cluster_state:ok")
	}
	replica.await("INFO replication", "master_link_status:up")
	return replica
}

// Lag makes a replica miss all that its primary does from now on.
func (s *RedisServer) Lag() {
	s.t.Helper()
	mustCommand(s.t, s.Addr, "CONFIG SET masterauth wrong") // so that it cannot connect again
	mustCommand(s.t, s.Addr, "CLIENT KILL TYPE master")
}

// Promote makes a replica the primary at once. In a cluster, the former primary then steps down.
func (s *RedisServer) Promote() {
	s.t.Helper()
	if s.busPort == "" {
		mustCommand(s.t, s.Addr, "REPLICAOF NO ONE")
	} else {
		mustCommand(s.t, s.Addr, "CLUSTER FAILOVER TAKEOVER")
	}
}
