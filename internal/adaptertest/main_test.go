package adaptertest

import (
	"testing"

	"github.com/sqlcollapse/sqlcollapse/internal/leakcheck"
)

func TestMain(m *testing.M) { leakcheck.Main(m) }
