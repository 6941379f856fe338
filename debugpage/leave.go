package debugpage

import (
	"strings"
	"time"
)

// This file has the two ways to leave ModeObserve: with the change stream, and with sharing alone.

const (
	inConfig = "Put this where you make the sqlcollapse.Config, here called cfg:"

	openStream = `// go get github.com/sqlcollapse/sqlcollapse/walcollapse
stream, err := walcollapse.New(replicationDSN, walcollapse.Config{})
if err != nil {
	log.Fatal(err)
}
// Call stream.Close when the service stops.
cfg.Changes = stream
`
	shareAll  = "cfg.Mode = sqlcollapse.ModeAll"
	shareInTx = "\ncfg.ShareInTx = true"

	defaultMaxLag = time.Second
)

func (r *report) leaveStep() step {
	if r.UsesStream {
		return r.streamStep()
	}
	return r.sharingStep()
}

// savedByLeaving returns the read's part in the saving of leaveStep.
func (r *report) savedByLeaving(read *statement) saving {
	if r.UsesStream {
		return read.ByStream
	}
	return read.BySharing
}

func (r *report) streamStep() step {
	s := step{
		Kind:  stepStream,
		Title: "Leave ModeObserve, so that the change stream caches reads",
		Notes: []string{"Each read is cached until one of its rows changes, whoever changes it. That takes no marks and no tags."},
		Caution: "A read with no age or other option sees this pool's writes at once. In a transaction it sees all writes. " +
			"Otherwise a write can take as long as MaxLag to show. That is 1 second unless you set it.",
		MayBeOld: defaultMaxLag,
		Manual:   "changes.md",
	}
	code := ""
	if !r.Stats.Stream.Enabled {
		code = openStream
		s.Title = "Turn on the change stream, and leave ModeObserve"
		s.Notes = append(s.Notes, r.streamNeeds())
	}
	r.finishLeaving(&s, code)
	s.Gain = "Saves up to " + r.Share(s.saves) + "."
	return s
}

func (r *report) streamNeeds() string {
	needs := "replicationDSN has a role with REPLICATION, and leads straight to the primary, not to PgBouncer. "
	switch r.server.walLevel {
	case "logical":
	case "":
		needs += "The server needs wal_level=logical. "
	default:
		needs += "The server has wal_level=" + r.server.walLevel + ". It needs logical, which takes a restart. "
	}
	return needs + "Once the service runs with the stream, this page shows the SQL that the database still needs. So does stream.Ready."
}

func (r *report) sharingStep() step {
	s := step{
		Kind:  stepMode,
		Title: "Leave ModeObserve",
		Notes: []string{"Identical reads then share a query that is already running, and marks take effect."},
		Caution: "A read with no age or other option sees this pool's writes at once. " +
			"It can miss a write that was made elsewhere while the query ran.",
		Manual: "adopting.md#2-share",
	}
	r.finishLeaving(&s, "")
	s.Gain = "By itself it saves " + r.Share(s.saves) + "."
	return s
}

// finishLeaving adds the saving, the code, and what else comes into force outside ModeObserve.
func (r *report) finishLeaving(s *step, code string) {
	inTx := false
	var aged []string
	var longest time.Duration
	for i := range r.Statements {
		read := &r.Statements[i]
		s.saves = s.saves.plus(r.savedByLeaving(read))
		inTx = inTx || read.observedInTx
		if read.MaxAge > 0 {
			aged = append(aged, read.Label())
			longest = max(longest, read.MaxAge)
		}
	}

	code += shareAll
	if inTx {
		code += shareInTx
	}
	s.Pastes = []paste{{Where: inConfig, Text: code}}
	if level := r.server.isolation; inTx && level != "" && level != "read committed" {
		s.Notes = append(s.Notes, "The server's default isolation level is "+level+". ShareInTx helps only in transactions "+
			"that ask for READ COMMITTED, and the savings on this page suppose that yours do.")
	}
	if len(aged) > 0 {
		s.Caution += " The ages that reads already have apply too, so these can be up to " + inWords(longest) + " old: " + list(aged) + "."
		s.MayBeOld = max(s.MayBeOld, longest)
	}
}

// list joins the first few labels.
func list(labels []string) string {
	const most = 4
	if len(labels) > most+1 {
		return strings.Join(labels[:most], ", ") + " and " + count(len(labels)-most) + " more"
	}
	return strings.Join(labels, ", ")
}
