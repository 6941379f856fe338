package pgxcollapse

import "time"

// Quick makes sql count as a quick statement, whose pipelines are given up after the given stall.
func (p *Pool) Quick(sql string, stall time.Duration) {
	r := p.routes.add(sql)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.perRead, r.resting = time.Microsecond, false; r.stall != stall {
		r.stall = stall
	}
}

// InLine returns how many reads of sql are waiting for a connection.
func (p *Pool) InLine(sql string) (n int) {
	r := p.routes.add(sql)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.lines {
		n += l.heads + len(l.waiting)
	}
	return n
}
