package sqltext

import (
	_ "embed"
	"strings"
	"sync"
)

// A list holds lower-case names under the headings in sections. Lines that start with # are comments.
var (
	//go:embed lists/common.txt
	commonList string
	//go:embed lists/unknown.txt
	unknownList string
	//go:embed lists/postgres.txt
	postgresList string
	//go:embed lists/pg_proc.txt
	pgProcList string
	//go:embed lists/mysql.txt
	mysqlList string
	//go:embed lists/sqlite.txt
	sqliteList string
)

// A usage is the set of things that a name can be.
type usage uint8

const (
	denied    usage = 1 << iota // a function with an effect, or an answer that belongs to one caller or connection
	attribute                   // a denied function that can be called as x.name
	harmless                    // a function that only computes
	vouchable                   // a built-in function that is treated as the user's own are
	keyword                     // never a function
	infix                       // syntax in some places, and a name in others
	prefix                      // a word that an expression can follow
)

var sections = map[string]usage{
	"[denied]": denied, "[attributes]": attribute, "[harmless]": harmless, "[vouchable]": vouchable,
	"[keywords]": keyword, "[infix]": infix, "[prefix]": prefix,
}

type builtins struct {
	once  sync.Once
	names map[string]usage

	// attributeLengths has, for each first letter, a bit for the length of each attribute. It spares most
	// qualified columns a lookup.
	attributeLengths [32]uint64
}

var builtinsByDialect [SQLite + 1]builtins

// builtinsOf parses the lists of d on first use.
func builtinsOf(d Dialect) *builtins {
	b := &builtinsByDialect[d]
	b.once.Do(func() {
		b.names = make(map[string]usage)
		b.add(commonList, 0)
		var ignored usage
		if d == Unknown {
			b.add(unknownList, 0)
			ignored = keyword
		}
		if d == Postgres || d == Unknown {
			b.add(postgresList, ignored)
			b.add(pgProcList, ignored)
		}
		if d == MySQL || d == Unknown {
			b.add(mysqlList, ignored)
		}
		if d == SQLite || d == Unknown {
			b.add(sqliteList, ignored)
		}
		if d == Unknown {
			b.names["glob"] &^= harmless // only SQLite's operator is also a function
		}
	})
	return b
}

func (b *builtins) add(list string, ignored usage) {
	var section usage
	for line := range strings.Lines(list) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		for name := range strings.FieldsSeq(line) {
			if name[0] == '[' {
				section = sections[name] &^ ignored
			} else if section != 0 {
				b.names[name] |= section
				if section == attribute {
					b.attributeLengths[name[0]&31] |= 1 << len(name)
				}
			}
		}
	}
}

func (b *builtins) lookup(name string) usage {
	var buf [64]byte // longer than any listed name, so one that is cut short matches none
	return b.names[string(appendLower(buf[:0], name[:min(len(name), len(buf))]))]
}

func (b *builtins) isAttribute(name string) bool {
	return name != "" && b.attributeLengths[name[0]&31]>>uint(len(name))&1 != 0 && b.lookup(name)&attribute != 0
}
