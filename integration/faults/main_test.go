// Package faults checks what callers get when PostgreSQL, the link to it or a result's size goes wrong.
package faults

import (
	"os"
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.PatientMain(m)) }
