package pgxcollapse

import "time"

// Assume sets how long a read of sql takes, where zero is not known, and after what stall its pipelines are given up.
func (p *Pool) Assume(sql string, perRead, stall time.Duration) { p.queues.Assume(sql, perRead, stall) }

// Waiting returns how many reads of sql are waiting for a connection.
func (p *Pool) Waiting(sql string) int { return p.queues.Waiting(sql) }
