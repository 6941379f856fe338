package main

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// A relay on loopback stands for a network, by holding back what clients send.
type relay struct {
	listener net.Listener
	running  sync.WaitGroup
}

// startRelay makes config's connections go through a new relay, which adds delay to each round trip.
func startRelay(config *pgconn.Config, delay time.Duration) (*relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relay{listener: listener}
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
	r.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.running.Go(func() { r.serve(client, network, address, delay) })
		}
	})
	return r, nil
}

func (r *relay) serve(client net.Conn, network, address string, delay time.Duration) {
	defer client.Close()
	server, err := net.DialTimeout(network, address, serverWait)
	if err != nil {
		return
	}
	defer server.Close()
	r.running.Go(func() {
		defer client.Close()
		_, _ = io.Copy(client, server) // either end's error closes the other
	})
	// A client waits for its answer before it sends more, so nothing queues up behind the sleep.
	for buf := make([]byte, 256<<10); err == nil; {
		var n int
		if n, err = client.Read(buf); n > 0 {
			time.Sleep(delay)
			_, err = server.Write(buf[:n])
		}
	}
}

// close must follow the close of the clients.
func (r *relay) close() error {
	defer r.running.Wait()
	return r.listener.Close()
}
