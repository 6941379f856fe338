package engine

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sqlcollapse/sqlcollapse/internal/argkey"
	"github.com/sqlcollapse/sqlcollapse/internal/sqltext"
)

// A transaction's setup is hashed for each of its reads, and sent again whenever it begins on another connection. So
// beyond these limits the transaction becomes an ordinary one.
const (
	maxSetupBytes      = 64 << 10
	maxSetupStatements = 32
)

// A setup is the settings that a transaction has made for itself, by SET LOCAL or set_config(…, true).
type setup struct {
	statements []Statement
	key        []byte // the statements, encoded for the key of a read
	names      []string
}

// A Statement is a text with its arguments. It shares no memory with the caller who gave them.
type Statement struct {
	SQL  string
	Args Args

	assignments []sqltext.Assignment // if it is setup
}

// IsSetup reports whether a statement only changes settings, and only until the end of its transaction.
func IsSetup(t *sqltext.Text, args Args) bool {
	s := t.Setup
	if s == nil || s.NumArgs != len(args) {
		return false
	}
	notTrue := func(n int) bool {
		text, _ := args.text(n)
		return !slices.Contains([]string{"true", "t", "on"}, strings.ToLower(text))
	}
	notSetting := func(n int) bool {
		text, _ := args.text(n)
		return !sqltext.SetupName(text)
	}
	return !slices.ContainsFunc(s.LocalArgs, notTrue) && !slices.ContainsFunc(s.NameArgs, notSetting)
}

// AddSetup takes a statement for which [IsSetup] is true, and makes it part of the key of the reads that follow. It
// reports whether it has held the statement back. If not, the front end sends it like any other.
func (tx *Tx) AddSetup(ctx context.Context, t *sqltext.Text, args Args) (held bool) {
	if marksOf(ctx).bypass {
		tx.MakeOrdinary(CauseMode)
	}
	if setsTheClock(t.Setup, args) {
		tx.MakeOrdinary(CauseClock)
	}
	if tx.why != "" {
		return false
	}
	s := &tx.setup
	sum := t.Sum()
	key, refused := argkey.Append(append(append(s.key, 's'), sum[:]...), args)
	switch {
	case refused != "":
		tx.MakeOrdinary(CauseStatement)
		return false
	case len(key) > maxSetupBytes || len(s.statements) == maxSetupStatements:
		tx.MakeOrdinary(CauseLongSetup)
		return false
	}
	s.key = key
	s.addNames(t.Setup, args)
	if tx.HeldBack() {
		s.statements = append(s.statements, Statement{t.Owned().SQL, argkey.Copy(args), t.Setup.Assignments})
	}
	return tx.HeldBack()
}

func (s *setup) addNames(text *sqltext.Setup, args Args) {
	if s.names == nil {
		s.names = slices.Clip(text.Names) // most setups are one statement, and this spares them a copy
	} else {
		s.names = append(s.names, text.Names...)
	}
	for _, n := range text.NameArgs {
		name, _ := args.text(n)
		s.names = append(s.names, strings.Clone(strings.ToLower(name)))
	}
}

// Setup returns the statements that a held-back or detached transaction sends after BEGIN.
func (tx *Tx) Setup() []Statement { return tx.setup.statements }

// QuerySetup follows AddSetup for a statement that was held back, but whose row the application wants. send must send
// it. It stays part of the setup, in case the transaction begins again on another connection.
func (tx *Tx) QuerySetup(send func() error) error {
	all := tx.setup.statements
	tx.setup.statements = all[:len(all)-1]
	err := send()
	tx.setup.statements = all
	if tx.onConn.open && tx.onConn.setupSent == len(all)-1 {
		tx.onConn.setupSent++
	}
	if err != nil {
		tx.Fail()
	}
	return err
}

// saysWhoAsks reports whether the setup can stand for a scope. PostgreSQL's own settings, such as statement_timeout,
// have no dot in their names, and only three of them tell tenants apart.
func (s *setup) saysWhoAsks() bool {
	return slices.ContainsFunc(s.names, func(name string) bool {
		return strings.Contains(name, ".") || name == "role" || name == "session_authorization" || name == "search_path"
	})
}

// appendTo appends the setup to the input of a key.
func (s *setup) appendTo(dst []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s.key))), s.key...)
}

// namesTheClock reports whether PostgreSQL could take an argument, or a part of one, for a time that goes by the start
// of the transaction.
func namesTheClock(args Args) bool {
	for i := range args {
		if argkey.AnyText(args[i].Value, sqltext.NamesClock) {
			return true
		}
	}
	return false
}
