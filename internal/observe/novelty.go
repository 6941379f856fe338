package observe

import "sync"

// enoughNew is how many new values in a row show that a part of a call differs each time.
const enoughNew = 8

// Novelty finds the part of a statement's calls that keeps them from repeating, such as an argument that is the time.
type Novelty struct {
	mu      sync.Mutex
	values  recent[struct{}] // by statement, part and value
	streaks recent[int]      // of new values, by statement and part
}

// Note takes in the hashes of a call's parts. It returns the index of the part that has had a new value for the most
// calls in a row, or -1 if none has for long.
func (n *Novelty) Note(statement uint64, parts []uint64) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	culprit, longest := -1, enoughNew-1
	for i, value := range parts {
		part := statement + uint64(i)
		streak, _ := n.streaks.get(part)
		streak++
		if _, seen := n.values.get(part ^ value); seen {
			streak = 0
		}
		n.values.put(part^value, struct{}{})
		n.streaks.put(part, streak)
		if streak > longest {
			culprit, longest = i, streak
		}
	}
	return culprit
}
