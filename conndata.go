package sqlcollapse

import (
	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/connpool"
	"github.com/sqlcollapse/sqlcollapse/internal/sqlrows"
)

// connData is what the adapter keeps with a real connection.
type connData struct {
	types  sqlrows.ConnCache
	tagged cache.Set // by writes that have not committed
}

func dataOf(c *connpool.Conn) *connData {
	if c.Data == nil {
		c.Data = new(connData)
	}
	return c.Data.(*connData)
}
