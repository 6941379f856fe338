package engine

import (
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
)

var (
	tooManyTags = fmt.Sprintf("more than %d tags", maxTags)
	tagTooLong  = fmt.Sprintf("a tag of more than %d bytes", maxTagBytes)
)

// WithTags is the public function of that name.
func WithTags(ctx context.Context, tags []string) context.Context {
	m := newLabels(ctx)
	for _, tag := range tags {
		switch name := cache.TagName(tag); {
		case m.badTags != "":
		case len(tag) > maxTagBytes:
			m.badTags = tagTooLong
		case slices.Contains(m.tags, name):
		case len(m.tags) == maxTags:
			m.badTags = tooManyTags
		default:
			m.tags = append(m.tags, name)
		}
	}
	return m
}

// tagsOf returns the tags of a statement, of its context and of its transaction's, or says why they cannot be had.
// tx may be nil.
func tagsOf(m *labels, tx *Tx, t *sqltext.Text, args Args) (_ []cache.Name, bad string) {
	if tx != nil && tx.labels != m && (tx.labels.badTags != "" || !cache.Covers(m.tags, tx.labels.tags)) {
		m = &labels{tags: slices.Concat(m.tags, tx.labels.tags), badTags: cmp.Or(m.badTags, tx.labels.badTags)}
	}
	templates := t.Marker.Tags
	switch {
	case m.badTags != "":
		return nil, m.badTags
	case t.Marker.BadTag:
		return nil, t.Marker.Fault
	case len(templates) == 0:
		return m.tags, ""
	case len(m.tags)+len(templates) > maxTags:
		return nil, tooManyTags
	}
	for len(args) > 0 && argkey.IsOption(args[0].Value) {
		args = args[1:]
	}
	tags := append(make([]cache.Name, 0, len(m.tags)+len(templates)), m.tags...)
	for _, template := range templates {
		var buf [128]byte
		tag, bad := expand(buf[:0], template, args)
		if bad != "" {
			return nil, bad
		}
		tags = append(tags, cache.TagName(tag))
	}
	return tags, ""
}

// expand appends template with each $n replaced by the text of the nth argument.
func expand(dst []byte, template string, args Args) (_ []byte, bad string) {
	for rest, more := template, true; more; {
		var plain string
		plain, rest, more = strings.Cut(rest, "$")
		if dst = append(dst, plain...); more {
			n := 0
			for ; rest != "" && '0' <= rest[0] && rest[0] <= '9'; rest = rest[1:] {
				n = 10*n + int(rest[0]-'0')
			}
			if n > len(args) {
				return nil, fmt.Sprintf("tag=%s, but there are %d arguments", template, len(args))
			}
			var ok bool
			if dst, ok = args.appendText(dst, n); !ok {
				return nil, fmt.Sprintf("tag=%s, but $%d is NULL or a %T with no one text", template, n, args[n-1].Value)
			}
		}
		if len(dst) > maxTagBytes {
			return nil, tagTooLong
		}
	}
	return dst, ""
}

// TagWrite adds to pending what a write has to forget once it has committed: its tags or, if those cannot be had,
// everything. tx is nil outside a transaction.
func (e *Engine[R]) TagWrite(ctx context.Context, tx *Tx, t *sqltext.Text, args Args, pending *cache.Set) {
	tags, bad := tagsOf(marksOf(ctx).labels, tx, t, args)
	switch {
	case bad != "":
		e.Warnings.forgotAll(t, bad)
		tags = []cache.Name{cache.Everything}
	case t.Has(sqltext.SessionCommitPrepared) && e.seen.taggedWrite.Load(): // its writes' tags are not known here
		tags = []cache.Name{cache.Everything}
	}
	if pending.Add(tags...); len(tags) > 0 && !e.seen.taggedWrite.Load() {
		e.seen.taggedWrite.Store(true)
	}
}

// MayHaveCommitted follows a write outside a transaction whose rows are still open. Its caller may read again before
// closing them. Committed must still follow, and tells the fleet.
func (e *Engine[R]) MayHaveCommitted(pending *cache.Set) {
	e.Writes.Note()
	if names := pending.Names(); len(names) > 0 {
		e.cache.Forget(names...)
	}
}

// Committed forgets what TagWrite has added to pending, and empties that. err is the error of the write or the commit,
// which may have taken effect all the same.
func (e *Engine[R]) Committed(ctx context.Context, pending *cache.Set, err error) {
	names := pending.Take()
	if len(names) == 0 {
		return
	}
	if mayYetCommit(err) {
		e.unsettle(names)
	}
	_ = e.forget(context.WithoutCancel(ctx), names...) // a write never fails because of the fleet
}

// ForgetTags is the public method of that name.
func (e *Engine[R]) ForgetTags(ctx context.Context, tags []string) error {
	names := make([]cache.Name, len(tags))
	for i, tag := range tags {
		names[i] = cache.TagName(tag)
	}
	return e.forget(ctx, names...)
}
