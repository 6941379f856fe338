package sqlcollapse

import "context"

// Forget makes sure that no later call of query with args, in ctx's scope, gets a result that was sent before
// now. Call it once a write has committed. Arguments count by value, so 7 names a read of int64(7), and the text's
// comments, spacing and letter case do not count. With a fleet it binds the other processes too.
func (c *Connector) Forget(ctx context.Context, query string, args ...any) {
	c.engine.Forget(ctx, query, argumentsOf(args))
}

// ForgetScope is [Connector.Forget] for every query in ctx's scope and in the scopes that extend it. All
// scopes extend the empty one.
func (c *Connector) ForgetScope(ctx context.Context) { c.engine.ForgetScope(ctx) }

// ForgetAll is [Connector.Forget] for every query.
func (c *Connector) ForgetAll() { c.engine.ForgetAll() }

// ForgetTags is [Connector.Forget] for every read that has one of the tags, in any scope. An error says that the
// fleet could not be told yet: this process has forgotten them, and the others will once the fleet is back.
func (c *Connector) ForgetTags(ctx context.Context, tags ...string) error {
	return c.engine.ForgetTags(ctx, tags)
}
