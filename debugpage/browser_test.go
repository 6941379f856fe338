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

// TestInBrowser also makes the manual's picture, which is observing-wide.png:
//
//	go test ./debugpage -run InBrowser -screenshots /tmp
func TestInBrowser(t *testing.T) {
	b := openBrowser(t)
	mux := http.NewServeMux()
	for name, traffic := range map[string]func(*shop){
		"observing": (*shop).observe,
		"marked":    (*shop).trade,
		"odd": func(s *shop) {
			s.bursts(1, 1, ms, markup)
			s.bursts(1, 1, ms, "-- name: "+strings.Repeat("Long", 30)+" :one\nSELECT "+strings.Repeat("a", 900))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(time.Date(2026, time.December, 1, 14, 0, 0, 0, time.UTC)))
			s := openShop(t)
			traffic(s)
			mux.Handle("/debug/"+name, http.StripPrefix("/debug", s.page))
		})
	}
	server := httptest.NewServer(mux)
	defer server.Close()

	for size, width := range map[string]int{"wide": 1280, "narrow": 360} {
		for _, name := range []string{"observing", "marked", "odd"} {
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
			"[sqlcollapse 0 true]")
	}

	const first = `document.querySelector("tbody details").innerText.trim()`
	b.visit(server.URL+"/debug/observing", 360)
	wantPrinted(t, b.eval(first), "Dashboard")
	b.click(".mark")
	wantPrinted(t, b.eval(`getSelection().toString()`), "/* sqlcollapse max-age=10s */")
	b.click(`a[href="?sort=calls"]`)
	b.find(`[aria-sort] a[href="?sort=calls"]`)
	wantPrinted(t, b.eval(first), "SearchProducts")
	b.click("button")
	b.find("main > p")
	wantPrinted(t, b.eval(`location.pathname + location.search`), "/debug/observing?sort=calls")
	wantPrinted(t, b.console(), "[]")
}
