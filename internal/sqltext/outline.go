package sqltext

import (
	"slices"
	"strings"
)

const (
	maxOutlined = 16 << 10 // bytes of a write; what follows in a longer one is its values
	maxTables   = 32
)

// An Outline is what advice and warnings say of a statement. It holds no data, and shares no memory with the text.
// Nothing that decides a caller's rows may rest on it, since it is the likeliest reading and not the most cautious.
type Outline struct {
	// Writes says that the statement may change rows. BEGIN, SET and SELECT … FOR UPDATE do not.
	Writes bool

	// Deletes says that it may delete some, which is how most cascades begin.
	Deletes bool

	// Tables are those that it writes to or, if it does not write, the tables and views that it reads. They have no
	// schema, and ", " is between them.
	Tables string

	// Tags are those of its comment, as ShowTag has them, with a space between them.
	Tags string
}

// Outline returns t's Outline.
func (t *Text) Outline() *Outline {
	t.outlineOnce.Do(func() { t.outline = t.analyzer.outline(t) })
	return t.outline
}

func (a *Analyzer) outline(t *Text) *Outline {
	a = a.withDialect()
	f := targetFinder{parser: newParser(t.SQL[:min(len(t.SQL), maxOutlined)], a.dialect), analyzer: a}
	f.find()
	o := &Outline{Deletes: f.deletes}
	o.Writes = len(f.tables) > 0 || f.calls || t.SchemaChange != ChangesNoSchema || t.Class == Opaque
	tables := f.tables
	if len(tables) == 0 && t.Cause != CauseNotQuery {
		for _, ref := range a.AppendRefs(nil, t.SQL) {
			if ref.Kind == RefRelation {
				tables = addTable(tables, ref.Name)
			}
		}
	}
	o.Tables = strings.Clone(strings.Map(printable, strings.Join(tables, ", ")))
	tags := make([]string, len(t.Marker.Tags))
	for i, tag := range t.Marker.Tags {
		tags[i] = ShowTag(tag)
	}
	o.Tags = strings.Join(tags, " ")
	return o
}

// RedactedStart is Redacted for as much of t as its Outline goes by. So it is quick even for a bulk insert.
func (t *Text) RedactedStart() string {
	if len(t.SQL) <= maxOutlined {
		return t.Redacted()
	}
	return t.analyzer.Redact(t.SQL[:maxOutlined])
}

// withDialect returns a or, if its dialect is Unknown, an Analyzer for its first reading.
func (a *Analyzer) withDialect() *Analyzer {
	if a.dialect != Unknown {
		return a
	}
	return &Analyzer{dialect: a.firstReading(), builtins: builtinsOf(a.firstReading()), readOnly: a.readOnly}
}

func addTable(tables []string, name string) []string {
	if name == "" || len(tables) == maxTables || slices.Contains(tables, name) {
		return tables
	}
	return append(tables, name)
}

// ShowTag returns a tag's template in a form that is fit for logs. A program may have written a value into it, so ?
// stands for all but its first word, its punctuation and each $n.
func ShowTag(template string) string {
	var shown strings.Builder
	for i := 0; i < len(template) && shown.Len() < maxPostgresName; {
		end := skip(template, i, letterByte|digitByte)
		switch {
		case template[i] == '$':
			end = skip(template, i+1, digitByte)
			shown.WriteString(template[i:end])
		case end == i:
			end++
			shown.WriteString(template[i:end])
		case i == 0 && end <= maxPostgresName && skip(template, 0, letterByte) == end:
			shown.WriteString(template[:end])
		default:
			shown.WriteByte('?')
		}
		i = end
	}
	return strings.Map(printable, shown.String())
}
