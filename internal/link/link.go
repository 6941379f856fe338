// Package link gives pgxcollapse those parts of the root package that users have no need of. The root fills it in,
// so it cannot name the root's types: the comments do.
package link

import (
	"database/sql"

	"github.com/sqlcollapse/sqlcollapse/internal/engine"
)

var (
	// Prepare checks and completes a *Config that names its dialect.
	Prepare func(cfg any) (engine.Config, error)

	// Enrol ties a Fleet to the database of pool.
	Enrol func(fleet, pool any, warnings *engine.Warnings) engine.Fleet

	// Mode returns the mode to use for what SetMode was given.
	Mode func(mode int, warnings *engine.Warnings) engine.Mode

	// Stats returns a Stats.
	Stats func(_ engine.Stats, bufferedBytes int64, pool sql.DBStats) any
)
