package rediscollapse

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// connect returns a cluster client if there are several addresses.
func connect(t testing.TB, addrs ...string) redis.UniversalClient {
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs})
	t.Cleanup(func() { client.Close() })
	return client
}

// An observer has a client for each server.
type observer struct {
	t       testing.TB
	servers []redis.UniversalClient
}

func observe(t testing.TB, addrs ...string) observer {
	o := observer{t: t}
	for _, addr := range addrs {
		o.servers = append(o.servers, connect(t, addr))
	}
	return o
}

func (o observer) awaitSum(what string, want int, count func(context.Context, redis.UniversalClient) int) {
	o.t.Helper()
	eventually(o.t, what, func() bool {
		sum := 0
		for _, s := range o.servers {
			sum += count(o.t.Context(), s)
		}
		return sum == want
	})
}

func (o observer) awaitMembers(pattern string, want int, size func(redis.Cmdable, context.Context, string) *redis.IntCmd) {
	o.t.Helper()
	o.awaitSum("the members of "+pattern+" are as expected", want, func(ctx context.Context, s redis.UniversalClient) (n int) {
		for _, key := range s.Keys(ctx, pattern).Val() {
			n += int(size(s, ctx, key).Val())
		}
		return n
	})
}

func (o observer) awaitWaiters(n int) {
	o.t.Helper()
	o.awaitMembers("*:waiters", n, redis.Cmdable.SCard)
}
func (o observer) awaitLeases(n int) { o.t.Helper(); o.awaitMembers("*:leases", n, redis.Cmdable.HLen) }

func (o observer) awaitSubscribers(n int) {
	o.t.Helper()
	o.awaitSum("the subscribers are as expected", n, func(ctx context.Context, s redis.UniversalClient) int {
		return strings.Count(s.ClientList(ctx).Val(), " flags=P ")
	})
}

// statistic sums the numbers that pattern captures in a section of INFO.
func (o observer) statistic(section, pattern string) (sum int) {
	o.t.Helper()
	for _, s := range o.servers {
		info, err := s.Info(o.t.Context(), section).Result()
		check(o.t, err)
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(info, -1) {
			n, _ := strconv.Atoi(match[1])
			sum += n
		}
	}
	return sum
}

// A tap is a client hook around the runs of one script.
type tap struct {
	script *redis.Script
	around func(ctx context.Context, send func(context.Context) error) error
}

func (r *rig) tapped(script *redis.Script, around func(context.Context, func(context.Context) error) error) redis.UniversalClient {
	client := connect(r.t, r.server.Addr)
	check(r.t, script.Load(r.t.Context(), client).Err())
	client.AddHook(tap{script, around})
	return client
}

func (tap) DialHook(next redis.DialHook) redis.DialHook { return next }

func (tap) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook { return next }

func (h tap) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" || cmd.Args()[1] != h.script.Hash() {
			return next(ctx, cmd)
		}
		return h.around(ctx, func(ctx context.Context) error { return next(ctx, cmd) })
	}
}
