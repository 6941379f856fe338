package observe

// maxRecent is half of the most that a recent holds.
const maxRecent = 1 << 15

// A recent is a map that forgets the entries which have gone longest without a put. It holds no pointer unless V
// does, so the collector need not walk it. The zero value is empty.
type recent[V any] struct{ young, old map[uint64]V }

func (r *recent[V]) get(key uint64) (V, bool) {
	if v, ok := r.young[key]; ok {
		return v, true
	}
	v, ok := r.old[key]
	return v, ok
}

func (r *recent[V]) put(key uint64, v V) {
	if r.young == nil || len(r.young) == maxRecent {
		r.old = r.young
		r.young = make(map[uint64]V)
	}
	r.young[key] = v
}
