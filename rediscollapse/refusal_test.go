package rediscollapse

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// Timeout is never here, so the waiter gets on only by polling.
func TestWaitersPollWhereMessagesAreRefused(t *testing.T) {
	for name, rule := range map[string]string{"channels": "resetchannels", "PUBLISH": "-publish", "SUBSCRIBE": "-subscribe"} {
		t.Run(name, func(t *testing.T) {
			onEachServer(t, func(t *testing.T, r *rig) {
				check(t, r.admin.Do(t.Context(), "ACL", "SETUSER", "app", "on", ">password", "~sqlcollapse:*", "&sqlcollapse:*", "+@all", "-@dangerous", rule).Err())
				client := redis.NewClient(&redis.Options{Addr: r.server.Addr, Username: "app", Password: "password"})
				t.Cleanup(func() { client.Close() })
				a, b := r.node(setup{client: client}), r.node(setup{client: client})
				for n := range int64(3) {
					x, calls := r.gather(a, b)
					x.succeed()
					answeredBy(n+1, calls...)
				}
				if n := a.stats().FleetErrors + b.stats().FleetErrors; n != 0 {
					t.Errorf("%d flights went without the fleet", n)
				}

				r.setMaxMemory("1")
				answeredBy(4, a.ask(quick))
				r.setMaxMemory("0")
				eventually(t, "the process rejoins", func() bool {
					before := a.stats().FleetErrors
					_, err := a.ask(quick).wait()
					return err == nil && a.stats().FleetErrors == before
				})
			})
		})
	}
}

func TestOnlyApprovedCryptography(t *testing.T) {
	const mode = "fips140=only"
	if os.Getenv("GODEBUG") != mode {
		t.Parallel()
		testserver.Redis(t) // skips this test if the child would skip
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "GODEBUG="+mode)
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	r := newRig(t, testserver.Redis(t))
	s := setup{fleet: Config{Secret: secret[:minSecret]}}
	x, calls := r.gather(r.node(s), r.node(s))
	x.succeed()
	answeredBy(1, calls...)
}
