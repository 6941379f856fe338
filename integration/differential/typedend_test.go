package differential

import "testing"

// These scripts need so many steps in one order that few seeds have them. In each, a transaction goes on after a
// statement that might have ended it, and another caller caches the old rows before it really commits.
func TestEvictionsAfterATypedEnd(t *testing.T) {
	const tx txName = 1
	write := send{in: tx, call: call{statement: writeNote, id: 1, method: byExec, tagsIn: inComment}}
	typed := func(sql string, context contextKind) step {
		return send{tx, call{statement: statement{sql: sql}, method: byExec}, context}
	}
	for _, r := range routes {
		if r.pgBouncer || r.client == pgxPool && r.mode != "cache_statement" {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, r)
			for _, steps := range [][]step{
				{write, typed("COMMIT", endedBefore)},
				{write, typed("ROLLBACK", endedBefore)},
				{typed("COMMIT", endedBefore), write},
				{typed("COMMIT AND CHAIN", endless), write},
				{typed("ROLLBACK AND CHAIN", endless), write},
				{typed("COMMIT; BEGIN", endless), write},
				{typed("COMMIT; UPDATE /* sqlcollapse tag=notes */ notes SET version = 7; BEGIN", endless)},
				{typed("COMMIT; BEGIN; UPDATE /* sqlcollapse tag=notes */ notes SET version = 7", endless)},
			} {
				sc := script{settings{Conns: 2, ShareInTx: true}, []step{look{}, begin{name: tx}}}
				sc.steps = append(sc.steps, steps...)
				sc.steps = append(sc.steps, look{}, end{tx, true}, look{})
				if d := s.compare(sc); d != nil {
					t.Error(d)
				}
			}
		})
	}
}
