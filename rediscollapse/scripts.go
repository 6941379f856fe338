package rediscollapse

import (
	"crypto/fips140"
	_ "embed"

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
	//go:embed lua/evictions.lua
	evictionsLua string
	//go:embed lua/endepoch.lua
	endEpochLua string
	//go:embed lua/presence.lua
	presenceLua string

	askScript       = newScript(askLua)
	renewScript     = newScript(renewLua)
	finishScript    = newScript(finishLua)
	probeScript     = newScript(probeLua)
	evictionsScript = newScript(evictionsLua)
	endEpochScript  = newScript(endEpochLua)
	presenceScript  = newScript(presenceLua)
)

// newScript may use SHA-1 under GODEBUG=fips140=only, since that is just how the server names a script.
func newScript(body string) (s *redis.Script) {
	fips140.WithoutEnforcement(func() { s = redis.NewScript(commonLua + body) })
	return s
}
