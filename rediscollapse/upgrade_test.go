package rediscollapse

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse"
)

// A firstRelease is a client hook that sends the first release's scripts, with its tokens, arguments and entries. It
// keeps the eviction log from the server.
type firstRelease struct {
	tap
	scripts map[string]string // by the hash of today's
	keys    keys
}

func (h *firstRelease) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" {
			return next(ctx, cmd)
		}
		args := cmd.Args()
		hash := args[1].(string)
		argv := args[3+args[2].(int):]
		if hash == presenceScript.Hash() {
			cmd.(*redis.Cmd).SetVal([]any{"0", int64(0), int64(0), int64(0)})
			return nil
		}
		if hash == evictionsScript.Hash() {
			cmd.(*redis.Cmd).SetVal([]any{strings.Repeat("0", positionSize), int64(0), int64(0), int64(1), []any{int64(0), int64(0)}})
			return nil
		}
		if hash == finishScript.Hash() && argv[2] == "publish" {
			argv[5] = h.toVersion1(keyID(argv[1].(string)), argv[5].([]byte))
		}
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

func (h *firstRelease) toVersion1(n keyID, entry []byte) []byte {
	old := append([]byte("1"), entry[1:headerSize]...)
	_, result, _ := h.keys.open(n, entry)
	aead, bound := h.keys.cipher(n, old)
	return aead.Seal(old, nil, result, bound)
}

func (r *rig) oldNode() *node {
	read := func(name string) string {
		text, err := os.ReadFile("testdata/first-release/" + name + ".lua")
		check(r.t, err)
		return string(text)
	}
	hook := &firstRelease{scripts: map[string]string{}, keys: r.fleet(setup{}).(*fleet).keys}
	for name, script := range map[string]*redis.Script{"ask": askScript, "renew": renewScript, "finish": finishScript} {
		hook.scripts[script.Hash()] = read("common") + read(name)
	}
	client := connect(r.t, r.server.Addr)
	client.AddHook(hook)
	f := r.fleet(setup{client: client})
	f.(*fleet).keys.namespaceID = "0" // no earlier release subscribes to the namespace's channel
	return r.nodeOf(f, setup{})
}

func wantNoFleetErrors(t *testing.T, nodes ...*node) {
	t.Helper()
	for i, n := range nodes {
		if errors := n.stats().FleetErrors; errors != 0 {
			t.Errorf("%d flights of node %d went without the fleet", errors, i)
		}
	}
}

func TestFirstReleasesResultsServeUntilForgotten(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		old, upgraded := r.oldNode(), r.node(setup{})
		x, calls := r.gather(old, upgraded)
		x.succeed()
		answeredBy(1, calls...)

		x, _ = r.gather(old)
		late := upgraded.ask(held, sqlcollapse.Strict())
		r.awaitWaiters(1)
		x.succeed()
		r.nextRun().succeed()
		answeredBy(3, late)

		answeredBy(4, old.ask(quick, keptLong))
		answeredBy(4, upgraded.ask(quick, keptLong))
		upgraded.Forget(t.Context(), quick)
		answeredBy(5, r.node(setup{}).ask(quick, keptLong))
		wantNoFleetErrors(t, old, upgraded)
	})
}

func TestTaggedReadTakesNothingFromTheFirstRelease(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		answeredBy(1, r.oldNode().ask(quick, keptLong))
		answeredBy(2, r.node(setup{}).askUnder(tagged(t.Context(), "user"), quick))
	})
}

func TestFirstReleaseMissesOnNewEntries(t *testing.T) {
	onEachServer(t, func(t *testing.T, r *rig) {
		old, upgraded := r.oldNode(), r.node(setup{})
		x, calls := r.gather(upgraded, old)
		x.succeed()
		answeredBy(1, calls[0])
		r.nextRun().succeed()
		answeredBy(2, calls[1])

		answeredBy(3, upgraded.ask(quick, keptLong))
		answeredBy(4, old.ask(quick, keptLong))
		answeredBy(4, r.oldNode().ask(quick, keptLong))
		wantNoFleetErrors(t, old, upgraded)
	})
}
