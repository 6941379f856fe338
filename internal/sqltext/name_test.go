package sqltext

import (
	"strings"
	"testing"
)

func TestQueryName(t *testing.T) {
	long := strings.Repeat("A", 128)
	for text, want := range map[string]string{
		"-- name: GetUser :one\nSELECT 1":                          "GetUser",
		"/* sqlcollapse */\r\n-- name:List_2\t:many\r\nSELECT `a`": "List_2",
		"/* name: Größe :exec */ DELETE FROM t":                    "Größe",
		"-- name: " + long + " :one\nSELECT 1":                     long,
		"-- name: " + long + "A :one\nSELECT 1":                    "",
		"-- name: Alice Smith\nSELECT 1":                           "",
		"-- name: a@example.com :one\nSELECT 1":                    "",
		"-- name: a\xff :one\nSELECT 1":                            "",
		"-- name: a\u2028b :one\nSELECT 1":                         "",
		"SELECT '-- name: GetUser :one'":                           "",
	} {
		for _, d := range allDialects {
			if got := analyzer(t, d).Analyze(text).Name; got != want {
				t.Errorf("%s %q: got %q, want %q", dialectNames[d], text, got, want)
			}
		}
	}
}
