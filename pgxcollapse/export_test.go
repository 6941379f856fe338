package pgxcollapse

import "time"

// Quick makes sql count as a quick statement, whose pipelines are given up after the given stall.
func (p *Pool) Quick(sql string, stall time.Duration) { p.queues.AssumeQuick(sql, stall) }

// Waiting returns how many reads of sql are waiting for a connection.
func (p *Pool) Waiting(sql string) int { return p.queues.Waiting(sql) }
