package observe

import "testing"

func TestRecentIsBoundedAndKeepsWhatIsInUse(t *testing.T) {
	var r recent[int]
	for i := range 10 * maxRecent {
		r.put(uint64(i+1), i)
		if i%(maxRecent/2) == 0 {
			uses, _ := r.get(0)
			r.put(0, uses+1)
		}
	}
	if uses, _ := r.get(0); uses != 20 || len(r.young)+len(r.old) > 2*maxRecent {
		t.Errorf("it has counted %d of 20 uses, and holds %d entries", uses, len(r.young)+len(r.old))
	}
}
