package engine

import (
	"encoding/hex"
	"testing"
)

// Processes of different releases read each other's results, so the label must not change.
func TestOriginLabel(t *testing.T) {
	const pinned = "006f726967696e20310a" + "53d43b3b99448c8c84f58a8e4d4bc444" + "01"
	o := originOf([]string{"shop", "reader"})
	if got := hex.EncodeToString(o.label([]byte{1})); got != pinned {
		t.Errorf("the label is %s", got)
	}
	labelled := o.label([]byte("rows"))
	if result, ok := o.open(labelled); !ok || string(result) != "rows" {
		t.Errorf("its own result opens as %q, %v", result, ok)
	}
	if _, ok := originOf([]string{"shopr", "eader"}).open(labelled); ok {
		t.Error("another origin opens it")
	}
	if result, ok := o.open([]byte("\x01rows")); !ok || string(result) != "\x01rows" {
		t.Errorf("an older release's result opens as %q, %v", result, ok)
	}
}
