package sqlcollapse_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestManualHasNoDeadLink(t *testing.T) {
	var (
		link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
		heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
		punctuation = regexp.MustCompile(`[^\w -]`)
	)
	hasAnchor := func(page []byte, anchor string) bool {
		for _, h := range heading.FindAllStringSubmatch(string(page), -1) {
			if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor {
				return true
			}
		}
		return anchor == ""
	}
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md", "CHANGELOG.md", "CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, l := range link.FindAllStringSubmatch(string(text), -1) {
			target := text
			if l[1] != "" {
				target, err = os.ReadFile(filepath.Join(filepath.Dir(page), l[1]))
			}
			if err != nil || !hasAnchor(target, l[2]) {
				t.Errorf("%s: %s leads nowhere", page, l[0])
			}
			err = nil
		}
	}
}
