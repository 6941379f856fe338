package testserver

import "syscall"

const (
	missingRedis  = "Redis not found: install the redis-server package"
	missingValkey = "Valkey not found: install the valkey-server package (conda-forge has one)"
)

// A RedisServer is a Redis or Valkey server that belongs to one test. Call its
// methods from the test's goroutine.
type RedisServer struct {
	Addr string // host:port

	t       TB
	daemon  *daemon
	path    string // of the program
	busPort string // empty unless it is in a cluster
}

// Redis starts an empty Redis server that lasts until the test ends.
func Redis(t TB) *RedisServer {
	t.Helper()
	return newRedisServer(t, find(t, "redis-server", missingRedis))
}

// Valkey starts an empty Valkey server that lasts until the test ends.
func Valkey(t TB) *RedisServer {
	t.Helper()
	return newRedisServer(t, find(t, "valkey-server", missingValkey))
}

func newRedisServer(t TB, path string) *RedisServer {
	t.Helper()
	d := launchFor(t, redisRecipe(path))
	return &RedisServer{Addr: d.addr(), t: t, daemon: d, path: path}
}

// Stop kills the server, paused or not. Connections break and all data is lost.
func (s *RedisServer) Stop() { s.daemon.stop() }

// Start brings a stopped server back, empty, on the same port, and returns once
// it takes connections.
func (s *RedisServer) Start() {
	s.t.Helper()
	if err := s.daemon.start(); err != nil {
		s.t.Fatalf("testserver: %v", err)
	}
}

// Pause freezes the server. The kernel still accepts connections and commands,
// but nothing answers them. On Windows it skips the test.
func (s *RedisServer) Pause() {
	s.t.Helper()
	s.signal(pauseSignal)
}

// Resume thaws the server, which then runs the commands sent in the meantime.
func (s *RedisServer) Resume() {
	s.t.Helper()
	s.signal(resumeSignal)
}

func (s *RedisServer) signal(sig syscall.Signal) {
	s.t.Helper()
	if sig == 0 {
		skip(s.t, "Pausing a server needs Unix signals")
	}
	if s.daemon.proc == nil {
		s.t.Fatalf("testserver: cannot pause or resume a stopped server")
	}
	if err := s.daemon.proc.cmd.Process.Signal(sig); err != nil {
		s.t.Fatalf("testserver: %v", err)
	}
}

func redisRecipe(path string) recipe {
	return recipe{
		command: func(_, port string) []string {
			return []string{path, "--bind", loopback, "--port", port, "--save", "", "--appendonly", "no"}
		},
		ready: "Ready to accept connections",
		quit:  syscall.SIGKILL,
	}
}
