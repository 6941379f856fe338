package rediscollapse

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

// manualsACL returns the words of the manual's ACL SETUSER command.
func manualsACL(t *testing.T) (command []any, user, password string) {
	manual, err := os.ReadFile("../docs/fleet.md")
	check(t, err)
	line := regexp.MustCompile(`(?m)^ACL SETUSER (\S+) on >(\S+) .*$`).FindStringSubmatch(string(manual))
	if line == nil {
		t.Fatal("the manual has no ACL SETUSER line")
	}
	for word := range strings.FieldsSeq(line[0]) {
		command = append(command, word)
	}
	return command, line[1], line[2]
}

func testManualsACL(t *testing.T, w *world) {
	command, user, password := manualsACL(t)
	w.onEach(command...)
	w.onEach("SCRIPT", "FLUSH")
	start := func() *node {
		options := &redis.UniversalOptions{Addrs: testserver.Addrs(w.group), Username: user, Password: password}
		if len(w.group) == 1 {
			options.DB = 2
		}
		client := redis.NewUniversalClient(options)
		t.Cleanup(func() { client.Close() })
		n := w.node(setup{client: client, fleet: Config{Namespace: w.namespace}})
		w.awaitSubscribed(n)
		return n
	}
	a, b := start(), start()
	a.wantRead("user", 1)
	b.wantRead("user", 1)
	check(t, a.ForgetTags(t.Context(), "user"))
	b.awaitHeard(a)
	b.wantRead("user", 2)

	owning := a.ask(held)
	x := w.nextRun()
	waiting := b.ask(held)
	eventually(t, "a waiter has tested its channel", func() bool { return !b.member().subscription.needsTest() })
	x.succeed()
	answeredBy(3, owning, waiting)
	wantNoFleetErrors(t, a, b)

	for _, s := range w.servers {
		refusals, err := s.ACLLog(t.Context(), 100).Result()
		check(t, err)
		for _, r := range refusals {
			if !strings.HasPrefix(r.Object, "client|") { // go-redis does without these
				t.Errorf("the server refused the %s %s", r.Reason, r.Object)
			}
		}
	}
}

// The rarer commands, such as those that trim the log, do not all run in testManualsACL.
func TestManualsACLHasEveryCommandOfTheScripts(t *testing.T) {
	command, _, _ := manualsACL(t)
	allowed := map[any]bool{}
	for _, word := range command {
		allowed[word] = true
	}
	scripts := commonLua + askLua + renewLua + finishLua + probeLua + evictionsLua + endEpochLua + presenceLua
	for _, call := range regexp.MustCompile(`redis\.p?call\('(\w+)'`).FindAllStringSubmatch(scripts, -1) {
		if !allowed["+"+strings.ToLower(call[1])] {
			t.Errorf("the manual's ACL lacks %s", call[1])
		}
	}
}
