package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's measures, in pixels.
const (
	margin     = 20
	panelWidth = 450
	labelWidth = 150
	barWidth   = 200
	rowHeight  = 18
	headHeight = 44
	panelGap   = 14
)

// outlier is how many times as long as ours a time may be before its bar is cut, to keep the rest readable.
const outlier = 5

// chart draws each workload's first metric as a panel of bars, two panels to a row.
func chart(s setting, results []*result) []byte {
	var body bytes.Buffer
	columns := min(2, len(results))
	y, tallest := margin, 0
	for i, r := range results {
		fmt.Fprintf(&body, `<g transform="translate(%d %d)">`+"\n", margin+i%columns*panelWidth, y)
		tallest = max(tallest, panel(&body, r))
		body.WriteString("</g>\n")
		if i%columns == columns-1 || i == len(results)-1 {
			y, tallest = y+tallest+panelGap, 0
		}
	}
	text(&body, margin, y+10, "small", "Medians, with a line between the quartiles. A bar with a gap is cut short.")
	text(&body, margin, y+26, "small", s.machine)

	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>sqlcollapse beside its peers</title>
<style>
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.name { font-size: 14px; font-weight: 600 } .small { font-size: 11px; fill: #59636e } .label { text-anchor: end }
.paper { fill: #fff } .ours { fill: #2f81f7 } .peer { fill: #9198a1 } .floor { fill: #d1d9e0 } line { stroke: #1f2328 }
</style>
<rect class="paper" width="%[1]d" height="%[2]d"/>
%[3]s</svg>
`, 2*margin+2*panelWidth, y+26+margin, &body)
}

// panel returns its height.
func panel(b *bytes.Buffer, r *result) int {
	m := r.metrics[0]
	better := "less"
	if m.unit.moreIsBetter() {
		better = "more"
	}
	text(b, 0, 14, "name", fmt.Sprintf("%s: %s, %s is better", r.name, m.name, better))
	text(b, 0, 31, "small", r.title)

	full := fullScale(r)
	x := func(v float64) float64 { return labelWidth + barWidth*min(v/full, 1) }
	for i, c := range r.contenders {
		s, top := r.spread(of(c.name, m)), headHeight+i*rowHeight
		text(b, labelWidth-8, top+11, "label", c.name)
		fmt.Fprintf(b, `<rect class="%s" x="%d" y="%d" width="%.1f" height="14"/>`+"\n",
			c.kind(), labelWidth, top, max(1, x(s.median)-labelWidth))
		if s.median > full {
			fmt.Fprintf(b, `<path class="paper" d="M%d %d h5 l-5 14 h-5 z"/>`+"\n", labelWidth+barWidth-15, top)
		} else {
			fmt.Fprintf(b, `<line x1="%.1f" x2="%.1f" y1="%[3]d" y2="%[3]d"/>`+"\n", x(s.low), x(s.high), top+7)
		}
		text(b, int(x(s.high))+6, top+11, "value", m.unit.format(s.median))
	}
	return headHeight + len(r.contenders)*rowHeight
}

// fullScale returns the figure of a bar of full width.
func fullScale(r *result) float64 {
	m := r.metrics[0]
	cutAbove := math.Inf(1)
	for _, c := range []contender{oursKept, ours} { // the later one, if both ran
		if s := r.spread(of(c.name, m)); s.median > 0 && m.unit == nanoseconds {
			cutAbove = outlier * s.median
		}
	}
	full, room := math.SmallestNonzeroFloat64, 1.0
	for _, c := range r.contenders {
		if s := r.spread(of(c.name, m)); s.median > cutAbove {
			room = 1.5 // so that a cut bar is plainly the longest
		} else {
			full = max(full, s.high)
		}
	}
	return full * room
}

func (c contender) kind() string {
	switch {
	case c.null:
		return "floor"
	case strings.HasPrefix(c.name, ours.name):
		return "ours"
	}
	return "peer"
}

func text(b *bytes.Buffer, x, y int, class, s string) {
	fmt.Fprintf(b, `<text class="%s" x="%d" y="%d">%s</text>`+"\n", class, x, y, html.EscapeString(s))
}
