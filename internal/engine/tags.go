package engine

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// The limits of one call's tags.
const (
	maxTags     = 1024
	maxTagBytes = 1024

	// maxSpellings bounds the work, since spellings multiply in a tag that has several arguments.
	maxSpellings = 16 * maxTags
)

// What is wrong with a tag goes into logs and traces, so it never quotes the tag, which may hold data.
var (
	tooManyTags = fmt.Sprintf("more than %d tags", maxTags)
	tagTooLong  = fmt.Sprintf("a tag of more than %d bytes", maxTagBytes)
)

// appendTagNames appends the name of a tag as it is written and, if that differs, with its values spelt the usual way.
func appendTagNames(names []cache.Name, tag []byte) []cache.Name {
	names = append(names, cache.TagName(tag))
	if argkey.IsPlainlyUsual(tag) {
		return names
	}
	var room [64]byte
	if usual := argkey.AppendUsual(room[:0], tag); !bytes.Equal(usual, tag) {
		names = append(names, cache.TagName(usual))
	}
	return names
}

// WithTags is the public function of that name.
func WithTags(ctx context.Context, tags []string) context.Context {
	m := newLabels(ctx)
	for _, tag := range tags {
		switch {
		case m.badTags != "":
		case len(tag) > maxTagBytes:
			m.badTags = tagTooLong
		case slices.Contains(m.tags, cache.TagName(tag)):
		case m.tagCount == maxTags:
			m.badTags = tooManyTags
		default:
			m.tags = appendTagNames(m.tags, []byte(tag))
			m.tagCount++
		}
	}
	return m
}

// tagsOf returns the names of a call's tags, or says what is wrong with them. The tags come from the statement's comment,
// from the call's context and from the context of its transaction. tx may be nil.
// room is an empty slice whose memory is used for the names if they fit.
func tagsOf(room []cache.Name, m *labels, tx *Tx, t *sqltext.Text, args Args) (_ []cache.Name, bad string) {
	list := tagList{names: m.tags, count: m.tagCount, bad: m.badTags}
	if tx != nil && tx.labels != m {
		list.addLabels(tx.labels)
	}
	switch {
	case list.bad != "":
		return nil, list.bad
	case t.Marker.BadTag:
		return nil, t.Marker.Fault
	case len(t.Marker.Tags) == 0:
		return list.names, ""
	}
	for len(args) > 0 && argkey.IsOption(args[0].Value) {
		args = args[1:]
	}
	list.names = append(slices.Grow(room, len(list.names)+len(t.Marker.Tags)), list.names...)
	var text [64]byte
	for _, template := range t.Marker.Tags {
		list.expand(text[:0], template, args, false)
		if list.bad != "" {
			return nil, list.bad
		}
	}
	return list.names, ""
}

// A tagList collects the tags of one call.
type tagList struct {
	names     []cache.Name
	count     int    // of the tags, each of which has one name or more
	spellings int    // that have been tried
	bad       string // why it lacks some
}

func (l *tagList) addLabels(m *labels) {
	l.bad = cmp.Or(l.bad, m.badTags)
	if !cache.Covers(l.names, m.tags) {
		l.names = slices.Concat(l.names, m.tags)
		l.count += m.tagCount
	}
}

// expand adds the tags that begin with start and go on as template does, with each $n replaced by a value of the nth
// argument. extra says that these tags are other spellings of tags already counted, and so do not count towards maxTags.
func (l *tagList) expand(start []byte, template string, args Args, extra bool) {
	plain, n, rest := cutArgument(template)
	start = append(start, plain...)
	switch {
	case n == 0:
		l.add(start, extra)
		return
	case n > len(args):
		l.bad = fmt.Sprintf("a tag has $%d, but there are %d arguments", n, len(args))
		return
	}
	if tag, ok := args.appendOnlySpelling(start, n); ok {
		l.expand(tag, rest, args, extra)
		return
	}
	spellings, ok := argkey.Spellings(args[n-1].Value, maxTags)
	if !ok {
		l.bad = fmt.Sprintf("in a tag, $%d is NULL or a %T with no one text", n, args[n-1].Value)
		return
	}
	l.spellings += len(spellings)
	if l.spellings > maxSpellings {
		l.bad = tooManyTags
	}
	for i := 0; i < len(spellings) && l.bad == ""; i++ {
		l.expand(append(start, spellings[i].Text...), rest, args, extra || spellings[i].Extra)
	}
}

// cutArgument splits a template around its first $n. n is zero if it has none.
func cutArgument(template string) (before string, n int, after string) {
	dollar := strings.IndexByte(template, '$')
	if dollar < 0 {
		return template, 0, ""
	}
	before, after = template[:dollar], template[dollar+1:]
	for after != "" && '0' <= after[0] && after[0] <= '9' {
		n = 10*n + int(after[0]-'0')
		after = after[1:]
	}
	return before, n, after
}

func (l *tagList) add(tag []byte, extra bool) {
	if !extra {
		l.count++
	}
	switch {
	case l.count > maxTags:
		l.bad = tooManyTags
	case len(tag) <= maxTagBytes:
		l.names = appendTagNames(l.names, tag)
	case !extra: // the whole text of a long list can be left out, since no read has so long a tag
		l.bad = tagTooLong
	}
}

// tagsOfWrite returns what a write has to forget once it has committed: its tags or, if those cannot be had,
// everything. tx is nil outside a transaction.
func (e *Engine[R]) tagsOfWrite(ctx context.Context, tx *Tx, t *sqltext.Text, args Args) []cache.Name {
	tags, bad := tagsOf(nil, marksOf(ctx).labels, tx, t, args)
	if bad != "" {
		e.Warnings.forgotAll(t, bad)
		tags = []cache.Name{cache.Everything}
	}
	e.seen.noteTags(tags)
	return tags
}

// ForgetTags is the public method of that name.
func (e *Engine[R]) ForgetTags(ctx context.Context, tags []string) error {
	names := make([]cache.Name, 0, len(tags))
	for _, tag := range tags {
		names = appendTagNames(names, []byte(tag))
	}
	return e.forget(ctx, names...)
}
