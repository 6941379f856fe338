package load

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sqlcollapse/sqlcollapse/examples/tracker/service"
)

// A Target is one deployment of the service.
type Target struct {
	URLs   [Instances]string
	Worker service.Store
	Lag    Lag // nil if the service has its own marks
}

// A Result is what the callers saw.
type Result struct {
	Latencies []time.Duration // of each request, from when it was due
	Verdict
}

// An answer is a request with its outcome.
type answer struct {
	request
	sent, received time.Time
	page           service.Page
}

// Run plays the trace and counts the answers in done. A request is sent when it is due, however many are still
// waiting, so a slow service gets no less load. The first request that fails ends the run.
func Run(ctx context.Context, trace Trace, target Target, done *atomic.Int64) (Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 256, MaxConnsPerHost: 256}}
	defer client.CloseIdleConnections()

	var (
		start     = time.Now()
		running   sync.WaitGroup
		events    []write
		answers   = make([]answer, len(trace.requests))
		latencies = make([]time.Duration, len(trace.requests))
	)
	running.Go(func() {
		var err error
		if events, err = work(ctx, start, trace.events, target.Worker); err != nil {
			fail(fmt.Errorf("the worker: %w", err))
		}
	})
	for i, r := range trace.requests {
		due := start.Add(r.at)
		if !sleepUntil(ctx, due) {
			break
		}
		running.Go(func() {
			var err error
			if answers[i], err = send(ctx, client, target.URLs[r.instance], r); err != nil {
				fail(fmt.Errorf("%s %s: %w", r.method, r.path, err))
			}
			latencies[i] = answers[i].received.Sub(due)
			done.Add(1)
		})
	}
	running.Wait()
	if err := context.Cause(ctx); err != nil {
		return Result{}, err
	}
	if target.Lag == nil {
		target.Lag = asWritten
	}
	return Result{latencies, judge(answers, events, target.Lag)}, nil
}

func send(ctx context.Context, client *http.Client, url string, r request) (a answer, _ error) {
	req, err := http.NewRequestWithContext(ctx, r.method, url+r.path, nil)
	if err != nil {
		return a, err
	}
	req.Header.Set("Authorization", fmt.Sprint("Bearer token-", r.user))
	a.request, a.sent = r, time.Now()
	resp, err := client.Do(req)
	if err != nil {
		return a, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	a.received = time.Now()
	switch {
	case err != nil || r.trespasses && resp.StatusCode == http.StatusNotFound:
		return a, err
	case resp.StatusCode != http.StatusOK:
		return a, fmt.Errorf("the answer is %s", resp.Status)
	}
	err = json.Unmarshal(body, &a.page)
	return a, err
}

func work(ctx context.Context, start time.Time, events []event, store service.Store) (writes []write, _ error) {
	for _, e := range events {
		if !sleepUntil(ctx, start.Add(e.at)) {
			break
		}
		id, err := service.RecordEvent(ctx, store, e.tenant, e.user, "commented")
		if err != nil {
			return nil, err
		}
		writes = append(writes, write{row: row{subject{dashboard, e.tenant}, e.tenant, id}, instance: byWorker, done: time.Now()})
	}
	return writes, nil
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
		return true
	case <-ctx.Done():
		return false
	}
}
