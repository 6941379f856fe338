package cache

import (
	"maps"
	"slices"
)

// A Name is a hash of something that can be forgotten, such as a tag or a scope. A collision only forgets more.
// Processes of one fleet compare Names, so the hash must not change. The lowest bit is set for a tag.
type Name = uint64

// Everything is the Name that every call has.
const Everything Name = 0

// TagName returns the Name of a tag. ASCII letter case does not count, since it does not to the database in a UUID,
// or under MySQL's usual collations.
func TagName[T string | []byte](tag T) Name { return fnv(tag, true) | 1 }

// NameOf returns the Name of an encoded scope or query.
func NameOf(encoded []byte) Name { return max(fnv(encoded, false)&^1, 2) }

func isTag(n Name) bool { return n&1 != 0 }

// fnv is FNV-1a, rotated by one bit, so that the bit which marks a tag takes the place of its highest. hash/fnv would
// allocate for each tag.
func fnv[T string | []byte](data T, foldCase bool) Name {
	h := Name(14695981039346656037)
	for i := range len(data) {
		c := data[i]
		if foldCase && 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		h = (h ^ Name(c)) * 1099511628211
	}
	return h<<1 | h>>63
}

// Covers reports whether have holds all of want.
func Covers(have, want []Name) bool {
	if len(want) <= len(have) && slices.Equal(have[:len(want)], want) {
		return true
	}
	if len(want) > 16 { // a search for each would take quadratic time
		sorted := slices.Sorted(slices.Values(have))
		return !slices.ContainsFunc(want, func(n Name) bool {
			_, found := slices.BinarySearch(sorted, n)
			return !found
		})
	}
	return !slices.ContainsFunc(want, func(n Name) bool { return !slices.Contains(have, n) })
}

// maxSet bounds a Set, against a transaction that never ends.
const maxSet = 1 << 20

// A Set is names that wait to be forgotten. The zero Set is empty.
type Set struct{ names map[Name]struct{} }

// Add adds names. A Set that has grown too large holds Everything instead.
func (s *Set) Add(names ...Name) {
	for _, n := range names {
		if len(s.names) == maxSet {
			s.names = map[Name]struct{}{Everything: {}}
		}
		if s.names == nil {
			s.names = make(map[Name]struct{})
		}
		s.names[n] = struct{}{}
	}
}

// Names returns what s holds.
func (s *Set) Names() []Name {
	if s.names == nil {
		return nil
	}
	return slices.Collect(maps.Keys(s.names))
}

// Take empties s, and returns what it held.
func (s *Set) Take() []Name {
	names := s.Names()
	s.names = nil
	return names
}
