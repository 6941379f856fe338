package rediscollapse

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
)

// Format version 1, which testdata/format1.json pins and lua/ask.lua also reads.
const (
	version    = "1"
	prefix     = "sqlcollapse:" + version + ":"
	headerForm = version + " %016d %016d "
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
}

type keys struct{ naming, sealing []byte }

func deriveKeys(secret []byte, namespace string) (keys, error) {
	k, err := hkdf.Key(sha256.New, secret, nil, prefix+namespace, 64)
	if err != nil {
		return keys{}, err
	}
	return keys{naming: k[:32], sealing: k[32:]}, nil
}

func (k keys) name(key [32]byte) name { return name(hex.EncodeToString(mac(k.naming, key[:]))) }

// seal returns the entry for a result: its header in the clear, a nonce, the ciphertext and the tag.
func (k keys) seal(n name, h header, result []byte) []byte {
	entry := fmt.Appendf(nil, headerForm, h.granted, h.arrived)
	aead, bound := k.cipher(n, entry)
	return aead.Seal(entry, nil, result, bound)
}

// open reports false for anything that seal did not make with these keys for n. It overwrites entry.
func (k keys) open(n name, entry []byte) (_ header, result []byte, ok bool) {
	if len(entry) < headerSize || string(entry[:2]) != version+" " {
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
	return header{stamp(granted), stamp(arrived)}, result, err1 == nil && err2 == nil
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
