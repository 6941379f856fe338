package rediscollapse

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
)

// A firstRelease is a client hook that sends the first release's scripts, with its tokens and arguments.
type firstRelease struct {
	tap
	scripts map[string]string // by the hash of today's
}

func (h *firstRelease) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" {
			return next(ctx, cmd)
		}
		args := cmd.Args()
		hash := args[1].(string)
		argv := args[3+args[2].(int):]
		args[0], args[1] = "eval", h.scripts[hash]
		argv[0], _, _ = strings.Cut(argv[0].(string), "@")
		if hash != askScript.Hash() {
			return next(ctx, cmd)
		}
		argv[8], argv[9] = argv[9], argv[11]
		err := next(ctx, cmd)
		if values, ok := cmd.(*redis.Cmd).Val().([]any); ok {
			cmd.(*redis.Cmd).SetVal(append(values, int64(0), int64(0)))
		}
		return err
	}
}

func (r *rig) oldNode() *node {
	read := func(name string) string {
		text, err := os.ReadFile("testdata/first-release/" + name + ".lua")
		check(r.t, err)
		return string(text)
	}
	hook := &firstRelease{scripts: map[string]string{}}
	for name, script := range map[string]*redis.Script{"ask": askScript, "renew": renewScript, "finish": finishScript} {
		hook.scripts[script.Hash()] = read("common") + read(name)
	}
	client := connect(r.t, r.server.Addr)
	client.AddHook(hook)
	return r.node(setup{client: client})
}

func TestRollingUpgrade(t *testing.T) {
	for _, name := range []string{"old owner", "new owner"} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				owner, other := r.oldNode(), r.node(setup{})
				if name == "new owner" {
					owner, other = other, owner
				}
				x, calls := r.gather(owner, other)
				x.succeed()
				answeredBy(1, calls...)

				answeredBy(2, owner.ask(quick, keptLong))
				answeredBy(2, other.ask(quick, keptLong))
				other.Forget(t.Context(), quick)
				answeredBy(3, other.ask(quick, keptLong))
				answeredBy(3, r.oldNode().ask(quick, keptLong), r.node(setup{}).ask(quick, keptLong))

				x, _ = r.gather(owner)
				late := other.ask(held, sqlcollapse.Strict())
				r.awaitWaiters(1)
				x.succeed()
				r.nextRun().succeed()
				answeredBy(5, late)
				if n := owner.stats().FleetErrors + other.stats().FleetErrors; n != 0 {
					t.Errorf("%d flights went without the fleet", n)
				}
			})
		})
	}
}
