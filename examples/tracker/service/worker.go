package service

import "context"

// RecordEvent is the job of the background worker, which is a program of its own and does not use sqlcollapse. Its
// writes have no tags, so dashboards show them once their max-age has passed.
func RecordEvent(ctx context.Context, store Store, tenant, user int64, kind string) (id int64, err error) {
	err = store.WithTenant(ctx, tenant, func(q Queries) error {
		id, err = q.AddEvent(ctx, tenant, user, kind)
		return err
	})
	return id, err
}
