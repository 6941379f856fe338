package main

import (
	"log"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse"
	"github.com/sqlcollapse/sqlcollapse/examples/tracker/load"
	"github.com/sqlcollapse/sqlcollapse/walcollapse"
)

// follow does what the steps say and nothing else, loads the service, and allows only the old rows that they announce.
func (tr trial) follow(t *testing.T, name string, steps []step) {
	var code string
	marks, announced := map[string]string{}, map[string]step{}
	for _, s := range steps {
		t.Logf("%s. %s", s.Title, s.Gain)
		for _, paste := range s.Pastes {
			if paste.Name == "" {
				code = paste.Text
			} else {
				marks[paste.Name] += " " + paste.Text
			}
		}
		if s.Kind == "age" || s.Kind == "tags" {
			announced[s.Pastes[0].Name] = s
		}
	}
	instances := tr.start(t, func() sqlcollapse.Config { return tr.pasteCode(t, code) }, pasteMarks(marks))
	for _, in := range instances {
		tr.getStreamRunning(t, in)
	}

	verdict := tr.play(t, instances, 2, func(s load.Sighting) time.Duration {
		step, found := announced[readBehind(s)]
		if !found || step.Kind == "tags" && s.OwnWrite {
			return 0 // the judged reads are all in transactions, which the list says are never behind
		}
		return step.MayBeOld + s.Slowest
	})
	if announced["GetSettings"].Kind != "age" { // the load seldom reads a setting just after it has written one
		request(t, instances[0], showIssue)
		written := request(t, instances[0], changeTheme).Settings
		if shown := request(t, instances[0], showIssue).Settings; shown.Version < written.Version {
			t.Errorf("the instance that wrote %+v shows %+v", written, shown)
		}
	}
	after := reportOf(t, instances[0].page, "")
	save(t, instances[0].page, "after "+name, "")
	t.Logf("%d of %d reads were cached; %d rows were checked, and %d had to show a write", after.Total.Cached, after.Total.Reads, verdict.Rows, verdict.Changed)
	if verdict.Example != "" {
		t.Errorf("%d rows were older than announced, and %d another tenant's: %s", verdict.Stale, verdict.Foreign, verdict.Example)
	}
	if after.Total.Cached == 0 && !after.Stats.Stream.Enabled { // on a busy machine the stream may be behind throughout
		t.Error("nothing was cached")
	}
}

var nameAndFirstWord = regexp.MustCompile(`^-- name: (\w+) .*\n\w+`)

func pasteMarks(marks map[string]string) edit {
	return func(query string) string {
		query = unmarked(query)
		start := nameAndFirstWord.FindStringSubmatch(query)
		return start[0] + marks[start[1]] + query[len(start[0]):]
	}
}

// pasteCode runs those of its lines that code has. It fails t if code has a line that is not in this file.
func (tr trial) pasteCode(t *testing.T, code string) (cfg sqlcollapse.Config) {
	source := string(must(os.ReadFile("follow_test.go"))(t))
	for line := range strings.Lines(code) {
		if !strings.HasPrefix(line, "//") && !strings.Contains(source, "\t"+strings.TrimSpace(line)+"\n") {
			t.Fatalf("the page's code has %q", line)
		}
	}
	cfg.Logger = slog.New(slog.DiscardHandler)
	if strings.Contains(code, "cfg.Changes") {
		replicationDSN := tr.directDSN(streamRole, tr.database)
		stream, err := walcollapse.New(replicationDSN, walcollapse.Config{})
		if err != nil {
			log.Fatal(err)
		}
		cfg.Changes = stream
		t.Cleanup(func() { stream.Close() })
	}
	if strings.Contains(code, "cfg.Mode") {
		cfg.Mode = sqlcollapse.ModeAll
	}
	if strings.Contains(code, "cfg.ShareInTx") {
		cfg.ShareInTx = true
	}
	return cfg
}

// getStreamRunning runs the SQL that the page shows, until the stream runs. It does nothing if there is no stream.
func (tr trial) getStreamRunning(t *testing.T, in instance) {
	ran := map[string]bool{}
	for start := time.Now(); time.Since(start) < streamStart; time.Sleep(20 * time.Millisecond) {
		r := reportOf(t, in.page, "")
		if stream := r.Stats.Stream; !stream.Enabled || stream.Following {
			return
		}
		if first := r.Next[0]; first.Kind == "fix" && len(first.Pastes) > 0 && !ran[first.Pastes[0].Text] {
			ran[first.Pastes[0].Text] = true
			save(t, in.page, "stream-stopped", "")
			// An error is only logged, since the other instance may have shown the same SQL.
			t.Log(first.Title, tr.asOwner(t.Context(), tr.database, first.Pastes[0].Text))
		}
	}
	t.Fatalf("the stream does not run: %+v", reportOf(t, in.page, "").Stats.Stream)
}

// readBehind names the statement that a row comes from.
func readBehind(s load.Sighting) string {
	switch {
	case s.Kind != "issue":
		return map[string]string{"user": "GetUser", "settings": "GetSettings", "dashboard": "Dashboard"}[s.Kind]
	case strings.HasSuffix(s.Path, "/board"):
		return "ListBoard"
	case s.Path == "/me/issues":
		return "ListAssigned"
	}
	return "GetIssue"
}
