package debugpage

import (
	"flag"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var screenshots = flag.String("screenshots", "", "the `directory` to draw the page in")

// TestInBrowser can also draw the page. The manual's picture is observing-wide.png:
//
//	go test ./debugpage -run InBrowser -screenshots /tmp
func TestInBrowser(t *testing.T) {
	b := openBrowser(t)
	mux := http.NewServeMux()
	for name, traffic := range map[string]func(*shop){
		"observing": (*shop).observe,
		"marked":    (*shop).trade,
		"streaming": (*shop).stream,
		"odd": func(s *shop) {
			s.bursts(1, 1, ms, markup)
			s.bursts(1, 1, ms, "-- name: "+strings.Repeat("Long", 30)+" :one\nSELECT "+strings.Repeat("a", 900))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2026, time.December, 1, 14, 0, 0, 0, time.UTC)))
			s := openShop(t)
			s.answerAs("replica", "read committed", "true")
			traffic(s)
			s.get("/") // the database can be asked only in the bubble
			mux.Handle("/debug/"+name, http.StripPrefix("/debug", s.page))
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	for size, width := range map[string]int{"wide": 1280, "narrow": 360} {
		for _, name := range []string{"observing", "marked", "streaming", "odd"} {
			b.visit(server.URL+"/debug/"+name, width)
			if *screenshots != "" {
				b.screenshot(filepath.Join(*screenshots, name+"-"+size+".png"))
			}
			b.eval(`document.querySelectorAll("details").forEach(d => d.open = true)`)
			if b.eval(`document.documentElement.scrollWidth > innerWidth`) != false {
				t.Errorf("the %s page is too wide for a %s window", name, size)
			}
		}
		wantPrinted(t, b.eval(`[document.title, document.querySelectorAll("script, img").length, document.body.innerText.includes("<script>")]`),
			"[sqlcollapse 1 true]")
	}

	b.visit(server.URL+"/debug/observing", 360)
	b.devtools("Browser.grantPermissions", object{"permissions": []string{"clipboardReadWrite"}}, nil)
	for range 5 { // the three controls of the header, the first step's link and its button
		b.press(tabKey)
	}
	b.press(enterKey)
	wantPrinted(t, b.eval(`navigator.clipboard.readText()`), "/* sqlcollapse max-age=10s */")
	wantPrinted(t, b.eval(`document.activeElement.textContent`), "Copied")
	b.click(".stream .copy")
	wantPrinted(t, b.eval(`navigator.clipboard.readText()`), openStream+shareAll+shareInTx)

	const first = `document.querySelector("tbody details").innerText.trim()`
	wantPrinted(t, b.eval(first), "Dashboard")
	b.click(`#next > p a`)
	b.find("li.tags")
	b.click(`th a[href^="?sort=name"]`)
	b.find(`[aria-sort] a[href^="?sort=name"]`)
	wantPrinted(t, b.eval(`getComputedStyle(document.querySelector("[aria-sort] a"), "::after").content`), `" ▴"`)
	b.click("header button")
	b.find("li.look")
	wantPrinted(t, b.eval(`location.pathname + location.search`), "/debug/observing?sort=name&stream=no")
	wantPrinted(t, b.console(), "[]")
}
