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

// A name stands for a query on the server. It is an HMAC, in hexadecimal.
type name string

// keys returns the KEYS of every script. The braces keep them in one slot of a cluster.
func (n name) keys(token string) []string {
	base := prefix + "{" + string(n) + "}:"
	return []string{base + "leases", base + "waiters", base + "result", base + "void:" + token, base + "clock"}
}

// A header holds all that a result's freshness is judged by.
type header struct {
	granted stamp // when its lease was
	arrived stamp // no later than it came from the database

	position position // of the ledger before the query was sent; it is zero in version 1, and not in the clear
}

type keys struct {
	naming, sealing []byte
	ledger          name
}

func deriveKeys(secret []byte, namespace string) (keys, error) {
	k, err := hkdf.Key(sha256.New, secret, nil, prefix+namespace, 64)
	if err != nil {
		return keys{}, err
	}
	return keys{naming: k[:32], sealing: k[32:], ledger: name(hex.EncodeToString(mac(k[:32], []byte("ledger"))[:8]))}, nil
}

func (k keys) name(key [32]byte) name { return name(hex.EncodeToString(mac(k.naming, key[:]))) }

// ledgerKeys returns the KEYS of ledger.lua.
func (k keys) ledgerKeys(names []uint64) []string {
	base := prefix + "{" + string(k.ledger) + "}:"
	all := append(make([]string, 0, 2+len(names)), base+"head", base+"log")
	h, buf := hmac.New(sha256.New, k.naming), make([]byte, 0, sha256.Size)
	for _, n := range names {
		h.Reset()
		h.Write(binary.BigEndian.AppendUint64(buf, n))
		all = append(all, base+"name:"+hex.EncodeToString(h.Sum(buf)[:12]))
	}
	return all
}

func (k keys) ledgerChannel() string { return prefix + "forget:" + string(k.ledger) }

// seal returns the entry for a result: its header in the clear, a nonce, the ciphertext and the tag.
func (k keys) seal(n name, h header, result []byte) []byte {
	entry := fmt.Appendf(nil, headerForm, h.granted, h.arrived)
	aead, bound := k.cipher(n, entry)
	return aead.Seal(entry, nil, slices.Concat([]byte(h.position.String()), result), bound)
}

// open reports false for anything that seal did not make with these keys for n. It overwrites entry.
func (k keys) open(n name, entry []byte) (h header, result []byte, ok bool) {
	if len(entry) < headerSize || entry[0] != '1' && entry[0] != '2' {
		return header{}, nil, false
	}
	aead, bound := k.cipher(n, entry[:headerSize])
	sealed := entry[headerSize:]
	result, err := aead.Open(sealed[:0], nil, sealed, bound)
	if err != nil {
		return header{}, nil, false
	}
	granted, err1 := strconv.ParseInt(string(entry[2:18]), 10, 64)
	arrived, err2 := strconv.ParseInt(string(entry[19:35]), 10, 64)
	h, ok = header{granted: stamp(granted), arrived: stamp(arrived)}, true
	if entry[0] == '2' {
		h.position, result, ok = cutPosition(result)
	}
	return h, result, ok && err1 == nil && err2 == nil
}

// An origin tells a member's items in the ledger's log from those of the others.
type origin [8]byte

// itemHeaderSize is that of an origin and a salt.
const itemHeaderSize = 16

// sealItem returns the log's item for names that are forgotten together.
func (k keys) sealItem(from origin, names []uint64) []byte {
	item := make([]byte, itemHeaderSize)
	rand.Read(item[copy(item, from[:]):])
	aead, bound := k.cipher(k.ledger, item)
	plain, _ := binary.Append(nil, binary.BigEndian, names) // it fails only for other types
	return aead.Seal(item, nil, plain, bound)
}

func (k keys) openItem(item []byte) (from origin, names []uint64, ok bool) {
	if len(item) < itemHeaderSize {
		return from, nil, false
	}
	aead, bound := k.cipher(k.ledger, item[:itemHeaderSize])
	plain, err := aead.Open(nil, nil, item[itemHeaderSize:], bound)
	if err != nil {
		return from, nil, false
	}
	names = make([]uint64, len(plain)/8)
	_, err = binary.Decode(plain, binary.BigEndian, names)
	return origin(item), names, err == nil
}

// cipher gives each entry a key of its own. One key is good for 2^32 random nonces, which a busy fleet would
// use up in days.
func (k keys) cipher(n name, header []byte) (_ cipher.AEAD, bound []byte) {
	bound = append([]byte(n), header...)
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
