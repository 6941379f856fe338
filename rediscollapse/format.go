package rediscollapse

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
)

// The format, which the files in testdata pin and lua/ask.lua also reads. Entries are written in version 2, which adds
// the position to version 1. The keys are the same for both.
const (
	prefix     = "sqlcollapse:1:"
	headerForm = "2 %016d %016d "
	headerSize = 36
)

// A keyID is the part that a group of Redis keys have in common: those of a query, of the eviction log or of a
// namespace. It is a hash, in hexadecimal.
type keyID string

// keyPrefix begins each of id's keys. The braces keep them in one slot of a cluster.
func (id keyID) keyPrefix() string { return prefix + "{" + string(id) + "}:" }

// queryKeys returns the KEYS of ask.lua, renew.lua and finish.lua.
func (id keyID) queryKeys(token string) []string {
	base := id.keyPrefix()
	return []string{base + "leases", base + "waiters", base + "result", base + "void:" + token, base + "clock"}
}

// probeKeys returns the KEYS of probe.lua.
func (id keyID) probeKeys() []string {
	return []string{id.keyPrefix() + "void:probe", id.keyPrefix() + "void:unused"}
}

// A header holds all that a result's freshness is judged by.
type header struct {
	granted serverTime // when its lease was granted
	arrived serverTime // no later than it came from the database

	position position // of the eviction log before the query was sent; it is encrypted, and zero in format 1
}

// keys are what is derived from the secret and the namespace.
type keys struct {
	naming      []byte
	sealing     []byte
	logID       keyID
	namespaceID keyID // the same under every secret
}

func deriveKeys(secret []byte, namespace string) (keys, error) {
	derived, err := hkdf.Key(sha256.New, secret, nil, prefix+namespace, 64)
	if err != nil {
		return keys{}, err
	}
	k := keys{naming: derived[:32], sealing: derived[32:]}
	k.logID = keyID(hex.EncodeToString(mac(k.naming, []byte("ledger"))[:8]))
	namespaceSum := sha256.Sum256([]byte(prefix + namespace))
	k.namespaceID = keyID(hex.EncodeToString(namespaceSum[:12]))
	return k, nil
}

func (k keys) queryID(key [32]byte) keyID { return keyID(hex.EncodeToString(mac(k.naming, key[:]))) }

// logKeys returns the KEYS of evictions.lua for an operation on names.
func (k keys) logKeys(names []uint64) []string {
	base := k.logID.keyPrefix()
	all := append(make([]string, 0, 2+len(names)), base+"head", base+"log")
	h := hmac.New(sha256.New, k.naming)
	buf := make([]byte, 0, sha256.Size)
	for _, n := range names {
		h.Reset()
		h.Write(binary.BigEndian.AppendUint64(buf, n))
		all = append(all, base+"name:"+hex.EncodeToString(h.Sum(buf)[:12]))
	}
	return all
}

// pollKeys returns the KEYS of evictions.lua for a poll.
func (k keys) pollKeys() []string { return append(k.logKeys(nil), k.logID.keyPrefix()+"polls") }

func (k keys) logChannel() string { return prefix + "forget:" + string(k.logID) }

// presenceKeys returns the KEYS of presence.lua.
func (k keys) presenceKeys() []string { return []string{k.namespaceID.keyPrefix() + "presence"} }

func (k keys) presenceChannel() string { return prefix + "presence:" + string(k.namespaceID) }

// seal returns the entry for a result: its header in the clear, a nonce, the ciphertext and the tag.
func (k keys) seal(id keyID, h header, result []byte) []byte {
	entry := fmt.Appendf(nil, headerForm, h.granted, h.arrived)
	aead, bound := k.cipher(id, entry)
	return aead.Seal(entry, nil, slices.Concat([]byte(h.position.String()), result), bound)
}

// open reports false for anything that seal did not make with these keys for id. It overwrites entry.
func (k keys) open(id keyID, entry []byte) (h header, result []byte, ok bool) {
	if len(entry) < headerSize || entry[0] != '1' && entry[0] != '2' {
		return header{}, nil, false
	}
	aead, bound := k.cipher(id, entry[:headerSize])
	sealed := entry[headerSize:]
	result, err := aead.Open(sealed[:0], nil, sealed, bound)
	if err != nil {
		return header{}, nil, false
	}
	granted, err1 := strconv.ParseInt(string(entry[2:18]), 10, 64)
	arrived, err2 := strconv.ParseInt(string(entry[19:35]), 10, 64)
	if err1 != nil || err2 != nil {
		return header{}, nil, false
	}
	h = header{granted: serverTime(granted), arrived: serverTime(arrived)}
	if entry[0] == '1' {
		return h, result, true
	}
	h.position, result, ok = cutPosition(result)
	return h, result, ok
}

// An origin tells a member's items in the eviction log from those of the others.
type origin [8]byte

// itemHeaderSize is that of an origin and a salt.
const itemHeaderSize = 16

// sealItem returns the log's item for names that are forgotten together.
func (k keys) sealItem(from origin, names []uint64) []byte {
	item := make([]byte, itemHeaderSize)
	copy(item, from[:])
	rand.Read(item[len(from):])
	aead, bound := k.cipher(k.logID, item)
	plain, _ := binary.Append(nil, binary.BigEndian, names) // it fails only for other types
	return aead.Seal(item, nil, plain, bound)
}

func (k keys) openItem(item []byte) (from origin, names []uint64, ok bool) {
	if len(item) < itemHeaderSize {
		return from, nil, false
	}
	aead, bound := k.cipher(k.logID, item[:itemHeaderSize])
	plain, err := aead.Open(nil, nil, item[itemHeaderSize:], bound)
	if err != nil {
		return from, nil, false
	}
	names = make([]uint64, len(plain)/8)
	_, err = binary.Decode(plain, binary.BigEndian, names)
	return origin(item), names, err == nil
}

// cipher gives each entry a key of its own. One key is good for 2^32 random nonces, which a busy fleet would
// use up in days. bound is the additional data, which ties the entry to its id and its header.
func (k keys) cipher(id keyID, header []byte) (_ cipher.AEAD, bound []byte) {
	bound = append([]byte(id), header...)
	// Neither call can fail: the key has 32 bytes, and the block is AES.
	block, _ := aes.NewCipher(mac(k.sealing, bound))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead, bound
}

func mac(key, data []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(data)
	return h.Sum(nil)
}
