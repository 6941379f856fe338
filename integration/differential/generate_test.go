package differential

import (
	"database/sql"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
)

// A script is what a program does with one pool.
type script struct {
	settings settings
	steps    []step
}

func (s script) String() string {
	text := fmt.Sprintf("%+v", s.settings)
	for _, step := range s.steps {
		text += "\n" + step.String()
	}
	return text
}

// A generator makes one script. It follows which transactions are open only to make useful steps likely.
type generator struct {
	route
	script
	random *rand.Rand
	depth  [maxTransactions + 1]int
	usual  []call // reads that come again and again, so that they are shared and found in the cache
}

const scriptLength = 80

// generate gives each route scripts of its own.
func generate(r route, seed uint64) script {
	g := &generator{route: r, random: rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(r.name)))))}
	g.settings = settings{
		Conns:          pick(g, 2, 3, maxTransactions+1),
		ShareInTx:      !g.oneIn(8),
		ModeAll:        g.oneIn(6),
		LimitInDB:      r.client != pgxPool && g.oneIn(3),
		Hooks:          r.client != sqlOnPq && !r.pgBouncer && g.oneIn(3),
		Tracer:         r.client != sqlOnPq && g.oneIn(2),
		RepeatableRead: !r.pgBouncer && g.oneIn(8),
	}
	for range 3 {
		read := g.call(pick(g, validReads...))
		read.mark = pick(g, cached, cachedComment)
		g.usual = append(g.usual, read)
	}
	for len(g.steps) < scriptLength {
		g.addStep()
		if g.oneIn(3) {
			g.add(look{})
		}
	}
	if g.oneIn(3) {
		g.steps = slices.Insert(g.steps, len(g.steps)-g.random.IntN(10), step(closePool{}))
	}
	return g.script
}

func pick[T any](g *generator, choices ...T) T { return choices[g.random.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }
func (g *generator) add(s step)       { g.steps = append(g.steps, s) }

// addLast adds a step after which no transaction is open.
func (g *generator) addLast(s step) {
	g.add(s)
	clear(g.depth[:])
}

// A choice is made as often as its weight says.
type choice struct {
	weight int
	add    func()
}

func (g *generator) choose(choices ...choice) {
	var all []func()
	for _, c := range choices {
		all = append(all, slices.Repeat([]func(){c.add}, c.weight)...)
	}
	pick(g, all...)()
}

func (g *generator) onPgx(weight int) int {
	if g.client != pgxPool {
		return 0
	}
	return weight
}

func (g *generator) addStep() {
	name := txName(1 + g.random.IntN(g.settings.Conns-1))
	switch {
	case g.oneIn(3):
		g.addOnPool()
	case g.depth[name] == 0:
		g.addBegin(name)
	default:
		g.addInTransaction(name)
	}
}

func (g *generator) addOnPool() {
	g.choose(
		choice{20, func() { g.send(onPool, g.read()) }},
		choice{8, func() { g.send(onPool, g.write()) }},
		choice{4, func() { g.add(writeElsewhere{g.id()}) }},
		choice{7, g.addCrowd},
		choice{1, func() { g.send(onPool, g.call(pick(g, fragileReads...))) }},
		choice{1, func() { g.addInterrupt(onPool, readAtGate) }},
		choice{1, g.addMigration},
		choice{g.onPgx(2), func() { g.addBatch(onPool) }},
		choice{g.onPgx(1), func() { g.add(copyIn{onPool}) }},
	)
}

func (g *generator) addInTransaction(name txName) {
	g.choose(
		choice{40, func() { g.send(name, g.read()) }},
		choice{8, func() { g.addSetup(name) }},
		choice{14, func() { g.send(name, g.write()) }},
		choice{22, func() { g.addEnd(name) }},
		choice{2, func() { g.send(name, g.call(pick(g, fragileReads...))) }},
		choice{4, func() { g.addPrivateReads(name) }},
		choice{7, func() { g.send(name, g.exec(pick(g, controls...))) }},
		choice{3, func() { g.send(name, g.exec(pick(g, typedEnds...))) }},
		choice{1, func() {
			g.add(failSetup{name, g.exec(pick(g, failingSetups...)), g.call(pick(g, readNote, writeNote))})
		}},
		choice{2, func() { g.addInterrupt(name, pick(g, readAtGate, readAtGate, writeAtGate)) }},
		choice{1, func() { g.addCancelBegin(name) }},
		choice{g.onPgx(4), func() { g.addBegin(name) }},
		choice{g.onPgx(3), func() { g.addBatch(name) }},
		choice{g.onPgx(1), func() { g.add(copyIn{name}) }},
		choice{g.onPgx(1), func() { g.add(useConn{name}) }},
		choice{g.onPgx(1), func() { g.addLast(lateCommit{name}) }},
	)
}

func (g *generator) id() int { return 1 + g.random.IntN(3) }

func (g *generator) tenant() string {
	if !g.settings.Hooks {
		return ""
	}
	return pick(g, "a", "a", "b")
}

func (g *generator) method() method {
	switch {
	case !g.oneIn(5):
		return byQuery
	case g.client != pgxPool && !g.pgBouncer && g.oneIn(2):
		return byPrepare
	}
	return pick(g, byFirstRow, byExec)
}

func (g *generator) call(s statement) call {
	c := call{statement: s, id: g.id(), method: g.method(), tenant: g.tenant(), tagsIn: pick(g, inComment, inContext, inBegin)}
	marks := []mark{allowed, allowed, allowed, commented, commented, strict, relaxed, pick(g, unmarked, bypassed)}
	if s.readTags != nil {
		marks = append(marks, cached, cachedComment)
	}
	c.mark = pick(g, marks...)
	return c
}

func (g *generator) exec(s statement) call {
	c := g.call(s)
	c.mark = pick(g, unmarked, allowed)
	if !g.oneIn(5) {
		c.method = byExec
	}
	return c
}

func (g *generator) read() call {
	if g.oneIn(2) {
		return g.call(pick(g, validReads...))
	}
	c := pick(g, g.usual...)
	c.method = g.method()
	c.tenant = g.tenant()
	return c
}

func (g *generator) write() call {
	c := g.call(pick(g, writes...))
	c.method = pick(g, c.method, byExec)
	c.id = pick(g, c.id, pick(g, g.usual...).id)
	return c
}

func (g *generator) send(in txName, c call) {
	s := send{in: in, call: c, context: pick(g, endless, endsAfter)}
	if g.oneIn(30) {
		s.context = endedBefore
	}
	g.add(s)
}

func (g *generator) addBegin(name txName) {
	b := begin{name: name, tenant: g.tenant(), tagged: g.oneIn(3)}
	if g.oneIn(3) {
		b.isolation = pick(g, sql.LevelReadCommitted, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable)
	}
	b.readOnly = g.oneIn(10)
	b.onConn = g.client != pgxPool && g.oneIn(8)
	g.add(b)
	g.depth[name]++
	if !g.oneIn(4) {
		g.addSetup(name)
	}
}

func (g *generator) addEnd(name txName) {
	g.add(end{name, !g.oneIn(4)})
	g.depth[name]--
}

func (g *generator) addSetup(name txName) {
	c := g.exec(pick(g, setups...))
	if takesSnapshotLater(g.settings, c.statement) {
		c.method = byQuery
	}
	g.send(name, c)
}

// addPrivateReads asks twice, since a transaction's time must stay the same.
func (g *generator) addPrivateReads(name txName) {
	c := g.call(pick(g, privateReads...))
	g.send(name, c)
	g.send(name, c)
}

func (g *generator) addCancelBegin(name txName) {
	if g.client == pgxPool {
		g.add(cancelBegin{name})
	} else {
		g.addLast(cancelBegin{name})
	}
}

func (g *generator) addInterrupt(in txName, s statement) {
	i := interrupt{in, g.call(s), pick(g, byCancel, byDeadline)}
	if g.settings.Tracer && g.oneIn(2) {
		i.by = byTracerDeadline
	}
	g.addLast(i)
}

func (g *generator) addMigration() {
	ddl := pick(g, migrations...)
	if !g.remembersColumns() && g.oneIn(3) {
		ddl = changeColumns
	}
	m := migrate{g.call(ddl), g.call(readLabels)}
	m.ddl.method = byExec
	g.addLast(m)
}

func (g *generator) addBatch(in txName) {
	b := batch{in: in, tenant: g.tenant()}
	for range 1 + g.random.IntN(3) {
		b.calls = append(b.calls, pick(g, g.read(), g.write(), g.call(pick(g, setups...))))
	}
	if in != onPool && g.oneIn(4) {
		b.calls = append(b.calls, g.call(pick(g, typedEnds...)))
	}
	for i := range b.calls {
		b.calls[i].tagsIn = pick(g, inComment, inBegin) // a batch has one context for all
	}
	g.add(b)
}

// addCrowd makes readers of one statement, who differ in their arguments, tenants and transactions.
func (g *generator) addCrowd() {
	c := crowd{fullPool: !g.oneIn(3)}
	read := g.call(readAtGate)
	if c.fullPool {
		read = g.call(pick(g, readNote, readNotes, readOrg, readFlag, pick(g, validReads...)))
	}
	read.method = byQuery
	inTransactions := g.oneIn(2)
	for range 6 + g.random.IntN(6) {
		r := reader{call: read}
		r.id = g.id()
		r.tenant = g.tenant()
		if g.settings.Hooks && g.client == pgxPool && g.oneIn(6) {
			r.tenant = suspended
		}
		if inTransactions && !g.oneIn(6) {
			r.setup = &call{statement: pick(g, setups[0], setups[2], pick(g, setups...)), method: byExec}
		}
		c.readers = append(c.readers, r)
	}
	for name, depth := range g.depth {
		if depth > 0 && read.sql != readOrg.sql {
			c.readers = append(c.readers, reader{in: txName(name), call: read})
		}
	}
	g.add(c)
}
