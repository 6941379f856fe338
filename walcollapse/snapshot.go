package walcollapse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A snapshot says which of the server's transactions had ended at some moment.
type snapshot struct {
	xmin, xmax uint64   // all before xmin had ended, and none from xmax on
	running    []uint32 // those between them that had not, in the stream's 32 bits, sorted
}

// parseSnapshot reads the text of a pg_snapshot, such as 10:20:10,14.
func parseSnapshot(text string) (snapshot, error) {
	var ids []uint64
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, err
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return snapshot{}, fmt.Errorf("the server sent %q for a snapshot", text)
	}
	s := snapshot{xmin: ids[0], xmax: ids[1]}
	for _, id := range ids[2:] {
		s.running = append(s.running, uint32(id))
	}
	slices.Sort(s.running)
	return s, nil
}

// shows reports whether a transaction had ended. The stream's ids wrap, but those in use are less than 2³¹ apart.
func (s snapshot) shows(xid uint32) bool {
	_, running := slices.BinarySearch(s.running, xid)
	return int32(xid-uint32(s.xmax)) < 0 && !running
}

// ended is how many transactions had ended, in all databases and with any outcome.
func (s snapshot) ended() uint64 { return s.xmax - uint64(len(s.running)) }
