package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/cache"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// The limits of one call's tags.
const (
	maxTags     = 1024
	maxTagBytes = 1024
)

const malformedTag = "a malformed tag=, or a bad word in its comment"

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

// tagsOf returns the tags of a statement and of its context, or says why they cannot be had.
func tagsOf(m *marks, t *sqltext.Text, args Args) (_ []cache.Name, bad string) {
	templates := t.Marker.Tags
	switch {
	case m.badTags != "":
		return nil, m.badTags
	case t.Marker.BadTag:
		return nil, malformedTag
	case len(templates) == 0:
		return m.tags, ""
	case len(m.tags)+len(templates) > maxTags:
		return nil, tooManyTags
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
// everything.
func (e *Engine[R]) TagWrite(ctx context.Context, t *sqltext.Text, args Args, pending *cache.Set) {
	tags, bad := tagsOf(marksOf(ctx), t, args)
	if bad != "" {
		e.Warnings.forgotAll(t, bad)
		tags = []cache.Name{cache.Everything}
	}
	pending.Add(tags...)
}

// Committed forgets what TagWrite has added to pending, and empties that. It is also for a commit that may have failed.
func (e *Engine[R]) Committed(ctx context.Context, pending *cache.Set) {
	if names := pending.Take(); len(names) > 0 {
		_ = e.forget(context.WithoutCancel(ctx), names...) // a write never fails because of the fleet
	}
}

// ForgetTags is the public method of that name.
func (e *Engine[R]) ForgetTags(ctx context.Context, tags []string) error {
	names := make([]cache.Name, len(tags))
	for i, tag := range tags {
		names[i] = cache.TagName(tag)
	}
	return e.forget(ctx, names...)
}
