package rediscollapse

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	searchEvery    = 250 * time.Millisecond // the least time between two searches for a promoted replica
	successorLasts = time.Minute            // by then go-redis has reloaded its slots, unasked
)

// A clusterClient is the part of a redis.ClusterClient that a router needs.
type clusterClient interface {
	ReloadState(ctx context.Context)
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachSlave(ctx context.Context, fn func(context.Context, *redis.Client) error) error
}

// A router gets commands to a cluster's new primary soon after a failover. With any other client it does nothing.
//
// go-redis alone would take up to a minute. It reloads its slots when a node redirects it, or has refused five dials,
// which takes longer than the default Timeout. A node that is only silent causes no reload. So the router asks for
// one. That reload may itself wait five seconds for the silent node, so the router also looks for the promoted
// replica, and sends commands straight to it until go-redis has caught up.
type router struct {
	client  redis.UniversalClient
	cluster clusterClient // client again, or nil if that is not a cluster's
	timeout time.Duration

	searches         sync.Map     // has the *redis.Client of each primary whose successor is being looked for
	successors       sync.Map     // from the *redis.Client of a former primary to that of its promoted replica
	recentSuccessors atomic.Int64 // while this is zero, commands skip the look-up
}

func newRouter(client redis.UniversalClient, timeout time.Duration) *router {
	cluster, _ := client.(clusterClient)
	return &router{client: client, cluster: cluster, timeout: timeout}
}

// clientFor returns the client to run a script on id's keys.
func (r *router) clientFor(ctx context.Context, id keyID) redis.Scripter {
	if r.recentSuccessors.Load() == 0 {
		return r.client
	}
	primary, err := r.cluster.MasterForKey(ctx, id.keyPrefix())
	if err != nil {
		return r.client
	}
	if successor, ok := r.successors.Load(primary); ok {
		return successor.(*redis.Client)
	}
	return r.client
}

// noteFailure is told of each command on id's keys that fails or is late. It does not block.
func (r *router) noteFailure(id keyID, err error) {
	if r.cluster != nil && mayBeWrongNode(err) {
		go r.findSuccessor(id)
	}
}

// mayBeWrongNode reports whether another node might have run a command that failed with err.
func mayBeWrongNode(err error) bool {
	if _, answered := errors.AsType[redis.Error](err); !answered {
		return true
	}
	return redis.HasErrorPrefix(err, "MOVED ") || redis.HasErrorPrefix(err, "ASK ") || redis.HasErrorPrefix(err, "READONLY ")
}

// findSuccessor looks for a replica that has become the primary of id's keys.
func (r *router) findSuccessor(id keyID) {
	ctx, cancel := context.WithTimeout(context.Background(), r.timeout)
	defer cancel()
	// Under a context that has ended, go-redis uses the slots that it has and does not wait for a reload.
	noReload, endNow := context.WithCancel(ctx)
	endNow()

	primary, err := r.cluster.MasterForKey(noReload, id.keyPrefix())
	if err != nil {
		r.cluster.ReloadState(ctx)
		return
	}
	if _, busy := r.searches.LoadOrStore(primary, true); busy {
		return
	}
	time.AfterFunc(searchEvery, func() { r.searches.Delete(primary) })
	r.successors.Delete(primary) // it may be the successor that has failed
	r.cluster.ReloadState(ctx)
	_ = r.cluster.ForEachSlave(noReload, func(_ context.Context, replica *redis.Client) error {
		if isPrimaryOf(ctx, replica, id) {
			r.setSuccessor(primary, replica)
		}
		return nil
	})
}

func isPrimaryOf(ctx context.Context, node *redis.Client, id keyID) bool {
	if probeScript.Run(ctx, node, id.probeKeys()).Err() != nil {
		return false
	}
	// A replica can be configured to accept writes too.
	return !strings.Contains(node.Info(ctx, "replication").Val(), "role:slave")
}

func (r *router) setSuccessor(primary, replica *redis.Client) {
	r.successors.Store(primary, replica)
	r.recentSuccessors.Add(1)
	time.AfterFunc(successorLasts, func() {
		r.successors.CompareAndDelete(primary, replica)
		r.recentSuccessors.Add(-1)
	})
}
