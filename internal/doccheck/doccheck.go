// Package doccheck keeps the Go in the manual compiled, by requiring that it is quoted from source files.
package doccheck

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// TB is the part of testing.TB that this package uses.
type TB interface {
	Errorf(format string, args ...any)
	Helper()
}

var goBlock = regexp.MustCompile("(?ms)^ *```(?:go|sql)\r?$(.*?)^ *```")

// Quoted fails t unless the Markdown page has Go or SQL blocks and each paragraph of them occurs, spacing aside, in
// a file that one of the globs matches.
func Quoted(t TB, page string, globs ...string) {
	t.Helper()
	var source strings.Builder
	for _, glob := range globs {
		files, _ := filepath.Glob(glob) // a bad pattern matches nothing
		if len(files) == 0 {
			t.Errorf("no file matches %s", glob)
		}
		for _, file := range files {
			source.WriteString(squeeze(read(t, file)))
		}
	}
	blocks := goBlock.FindAllStringSubmatch(read(t, page), -1)
	if len(blocks) == 0 {
		t.Errorf("%s has no Go block", page)
	}
	for _, block := range blocks {
		for paragraph := range strings.SplitSeq(strings.ReplaceAll(block[1], "\r", ""), "\n\n") {
			if !strings.Contains(source.String(), squeeze(paragraph)) {
				t.Errorf("%s has code that is not in %v:\n%s", page, globs, paragraph)
			}
		}
	}
}

func read(t TB, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Errorf("%v", err)
	}
	return string(text)
}

func squeeze(code string) string { return " " + strings.Join(strings.Fields(code), " ") + " " }
