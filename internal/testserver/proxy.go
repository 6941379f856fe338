package testserver

import (
	"net"
	"sync"
	"sync/atomic"
)

// A Proxy relays TCP links to a PostgreSQL server and fakes network faults on
// them. Its methods are safe for concurrent use.
type Proxy struct {
	DSN string // URL that goes through the proxy

	relays sync.WaitGroup
	trips  atomic.Int64

	mu     sync.Mutex
	target string
	silent bool
	links  []*link
}

// NewProxy starts a proxy to the host in a PostgreSQL URL. It lasts until the
// test ends.
func NewProxy(t TB, dsn string) *Proxy {
	t.Helper()
	u := parsePostgresURL(t, dsn)
	listener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		t.Fatalf("testserver: %v", err)
	}
	p := &Proxy{target: u.Host}
	u.Host = listener.Addr().String()
	p.DSN = u.String()

	var accepting sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.open(client)
		}
	})
	t.Cleanup(func() {
		listener.Close()
		accepting.Wait()
		p.Cut()
		p.relays.Wait()
	})
	return p
}

// Silence makes current links, and those opened before Resume, pass nothing
// ever again. They stay open: one end does not even learn that the other closed.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = true
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// Resume makes new links work again.
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent = false
}

// Redirect makes new links go to the server at addr, as a name does after a failover.
func (p *Proxy) Redirect(addr string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = addr
}

// Cut closes all current links, silent or not.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.close()
	}
	p.links = nil
}

// RoundTrips returns how often a client has sent something after it last got an answer.
func (p *Proxy) RoundTrips() int { return int(p.trips.Load()) }

// open links a new client to the server, or to nothing during a silence.
func (p *Proxy) open(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &link{client: client, trips: &p.trips}
	if !p.silent {
		server, err := net.DialTimeout("tcp", p.target, patience)
		if err != nil {
			client.Close()
			return
		}
		l.server = server
		p.relays.Go(func() { l.relay(server, client) })
		p.relays.Go(func() { l.relay(client, server) })
	}
	p.links = append(p.links, l)
}

// A link is a client's connection and, unless it began silent, the server's.
type link struct {
	client, server net.Conn
	silent, asked  atomic.Bool
	trips          *atomic.Int64
}

func (l *link) relay(dst, src net.Conn) {
	buf := make([]byte, 32<<10)
	for {
		n, err := src.Read(buf)
		if l.silent.Load() {
			return
		}
		if asks := src == l.client; n > 0 && !l.asked.Swap(asks) && asks {
			l.trips.Add(1)
		}
		if _, writeErr := dst.Write(buf[:n]); err != nil || writeErr != nil {
			l.close()
			return
		}
	}
}

func (l *link) close() {
	l.client.Close()
	if l.server != nil {
		l.server.Close()
	}
}
