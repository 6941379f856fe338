package sqlcollapse

import (
	"database/sql"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
	"github.com/sqlcollapse/sqlcollapse/internal/link"
)

func init() {
	link.Prepare = func(cfg any) (engine.Config, error) { return cfg.(*Config).prepare(nil) }
	link.Enrol = func(fleet, pool any, warnings *engine.Warnings) engine.Fleet {
		return enrol(fleet.(Fleet), database{connector: pool}, warnings)
	}
	link.Mode = func(mode int, warnings *engine.Warnings) engine.Mode { return Mode(mode).orOff(warnings) }
	link.Stats = func(e engine.Stats, buffered int64, pool sql.DBStats) any { return statsOf(e, buffered, pool) }
}
