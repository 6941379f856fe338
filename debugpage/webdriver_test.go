package debugpage

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/sqlcollapse/sqlcollapse/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// A browser is a headless Chromium, driven over the WebDriver protocol.
type browser struct {
	t   *testing.T
	url string
}

type object = map[string]any

func openBrowser(t *testing.T) *browser {
	if testing.Short() {
		t.Skip("a browser takes long to start")
	}
	program, profile := testserver.ChromeDriver(t), t.TempDir()
	driver := exec.Command(program, "--port=0")
	out, err := driver.StdoutPipe()
	if err == nil {
		err = driver.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = driver.Process.Kill()
		_ = driver.Wait() // it says only that it was killed
	})
	b := &browser{t: t}
	for lines := bufio.NewScanner(out); b.url == "" && lines.Scan(); {
		for _, port := range matches(`successfully on port (\d+)`, lines.Text()) {
			b.url = "http://127.0.0.1:" + port + "/session"
		}
	}

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root with it
	}
	var session struct{ SessionID string }
	b.send(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"args": args}, "goog:loggingPrefs": object{"browser": "ALL"},
		"timeouts": object{"implicit": time.Minute.Milliseconds()},
	}}}, &session)
	b.url += "/" + session.SessionID
	t.Cleanup(func() { b.send(http.MethodDelete, "", object{}, nil) })
	return b
}

func (b *browser) send(method, path string, body object, value any) {
	b.t.Helper()
	encoded, _ := json.Marshal(body)
	request, err := http.NewRequest(method, b.url+path, bytes.NewReader(encoded))
	if err != nil {
		b.t.Fatal(err)
	}
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute}).Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK || json.Unmarshal(answer, &struct{ Value any }{value}) != nil {
		b.t.Fatalf("%s %s: %v %.500s", method, path, err, answer)
	}
}

func (b *browser) visit(url string, width int) {
	b.t.Helper()
	b.devtools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 600, "deviceScaleFactor": 1, "mobile": false}, nil)
	b.send(http.MethodPost, "/url", object{"url": url}, nil)
}

func (b *browser) devtools(command string, params object, value any) {
	b.t.Helper()
	b.send(http.MethodPost, "/goog/cdp/execute", object{"cmd": command, "params": params}, value)
}

// find waits until there is such an element, and returns its path.
func (b *browser) find(selector string) (path string) {
	b.t.Helper()
	var element map[string]string
	b.send(http.MethodPost, "/element", object{"using": "css selector", "value": selector}, &element)
	for _, id := range element {
		path = "/element/" + id
	}
	return path
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.send(http.MethodPost, b.find(selector)+"/click", object{}, nil)
}

const tabKey, enterKey = "\uE004", "\uE007"

func (b *browser) press(key string) {
	b.t.Helper()
	keys := []object{{"type": "keyDown", "value": key}, {"type": "keyUp", "value": key}}
	b.send(http.MethodPost, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": keys}}}, nil)
}

func (b *browser) eval(expression string) (value any) {
	b.t.Helper()
	b.send(http.MethodPost, "/execute/sync", object{"script": "return " + expression, "args": []any{}}, &value)
	return value
}

func (b *browser) console() (lines []struct{ Message string }) {
	b.t.Helper()
	b.send(http.MethodPost, "/se/log", object{"type": "browser"}, &lines)
	return lines
}

func (b *browser) screenshot(file string) {
	b.t.Helper()
	var png struct{ Data []byte }
	b.devtools("Page.captureScreenshot", object{"captureBeyondViewport": true}, &png)
	if err := os.WriteFile(file, png.Data, 0o644); err != nil {
		b.t.Fatal(err)
	}
}
