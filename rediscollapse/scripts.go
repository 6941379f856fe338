package rediscollapse

import (
	"crypto/fips140"
	_ "embed"
	"fmt"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/ask.lua
	askLua string
	//go:embed lua/renew.lua
	renewLua string
	//go:embed lua/finish.lua
	finishLua string
	//go:embed lua/probe.lua
	probeLua string
	//go:embed lua/ledger.lua
	ledgerLua string

	askScript    = newScript(askLua)
	renewScript  = newScript(renewLua)
	finishScript = newScript(finishLua)
	probeScript  = newScript(probeLua)
	ledgerScript = newScript(ledgerLua)
)

// newScript may use SHA-1 under GODEBUG=fips140=only, since that is just how the server names a script.
func newScript(body string) (s *redis.Script) {
	fips140.WithoutEnforcement(func() { s = redis.NewScript(commonLua + body) })
	return s
}

// A reply is what ask.lua returns.
type reply struct {
	verdict string // "result", "lease", "wait" or "alone"
	now     stamp
	after   stamp  // the call takes the result of any lease granted after this
	granted stamp  // of the lease that the call has got, or waits for
	expires stamp  // of that lease
	entry   string // with "result"
	clock   int64  // its owner's, in Unix microseconds before the grant; zero if unknown
	refused bool   // with "wait": the test of the channel failed
}

func parseReply(cmd *redis.Cmd) (reply, error) {
	values, err := cmd.Slice()
	if err != nil {
		return reply{}, err
	}
	if len(values) != 8 {
		return reply{}, fmt.Errorf("a reply has %d values, not 8", len(values))
	}
	text := func(i int) string { s, _ := values[i].(string); return s }
	time := func(i int) stamp { n, _ := values[i].(int64); return stamp(n) }
	return reply{text(0), time(1), time(2), time(3), time(4), text(5), int64(time(6)), time(7) == 1}, nil
}
