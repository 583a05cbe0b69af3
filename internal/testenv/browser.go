package testenv

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Browser is a headless Chromium with an empty profile, driven through the WebDriver protocol.
type Browser struct {
	t       testing.TB
	session string
}

// StartBrowser starts one for as long as the test lasts.
func StartBrowser(t testing.TB) *Browser {
	t.Helper()
	NeedsTools(t)
	address := FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	dir, err := os.MkdirTemp("", "browser") // not the test's: the path of a socket in it must be short
	Must(t, err)
	driver := exec.Command(Tool("bin", "chromedriver"), "--port="+port)
	driver.Env = append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	Must(t, StartTied(driver))
	t.Cleanup(func() {
		kill(driver)
		_ = os.RemoveAll(dir)
	})
	Await(t, "chromedriver", func() bool { return answers(http.MethodGet, "http://"+address+"/status", http.StatusOK) })
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--disable-dev-shm-usage", "--disable-background-networking", "--disable-component-update",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", // with which it ends when the driver does
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it refuses to start as root otherwise
	}
	b := &Browser{t, "http://" + address + "/session"}
	var created struct{ SessionID string }
	Must(t, b.call("", fmt.Sprintf(`{"capabilities": {"alwaysMatch": {"goog:loggingPrefs": {"browser": "SEVERE"}, "timeouts": {"script": 90000},
		"goog:chromeOptions": {"binary": %s, "args": %s}}}}`, asJSON(Tool("bin", "chromium")), asJSON(flags)), &created))
	b.session += "/" + created.SessionID
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the browser shows:\n%.6000s", b.Text("body"))
		}
		answers(http.MethodDelete, b.session, http.StatusOK)
	})
	b.Emulate(1280, "light")
	return b
}

func asJSON[T string | []string](value T) []byte {
	data, _ := json.Marshal(value) // text always encodes
	return data
}

// call posts a command, or makes a GET if it has no body.
func (b *Browser) call(path, body string, result any) error {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, b.session+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return cmp.Or(err, fmt.Errorf("%s %.200s: %.600s", path, body, data))
	}
	return json.Unmarshal(data, &struct{ Value any }{result})
}

// Open returns once the page has loaded.
func (b *Browser) Open(url string) {
	b.t.Helper()
	Must(b.t, b.call("/url", fmt.Sprintf(`{"url": %s}`, asJSON(url)), nil))
}

func (b *Browser) try(script string, arguments ...string) (result string, err error) {
	err = b.call("/execute/sync", fmt.Sprintf(`{"script": %s, "args": %s}`, asJSON(script), asJSON(append(arguments, ""))), &result)
	return result, err
}

// Eval returns the value of a JavaScript expression as text.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	result, err := b.try("return (async () => String(await (" + expression + ")))()")
	Must(b.t, err)
	return result
}

// Text returns what is visible of the elements that match, with single spaces. It is empty while a page is changing.
func (b *Browser) Text(selector string) string {
	text, _ := b.try(`return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText ?? e.textContent).join(" ")`, selector)
	return strings.Join(strings.Fields(text), " ")
}

// AwaitText waits until the elements that match show a text. It reloads nothing.
func (b *Browser) AwaitText(selector, text string) {
	b.t.Helper()
	Await(b.t, fmt.Sprintf("%q in %s", text, selector), func() bool { return strings.Contains(b.Text(selector), text) })
}

// act waits for an element, which a live page can replace at any moment, and gives it a command.
func (b *Browser) act(selector, command, body string) {
	b.t.Helper()
	Await(b.t, selector+" to take "+command, func() bool {
		var found struct {
			ID string `json:"element-6066-11e4-a52e-4f735466cecf"`
		}
		return b.call("/element", fmt.Sprintf(`{"using": "css selector", "value": %s}`, asJSON(selector)), &found) == nil &&
			b.call("/element/"+found.ID+"/"+command, body, nil) == nil
	})
}

// Click clicks as a mouse would.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	b.act(selector, "click", "{}")
}

// Confirm accepts the question that a page has put, and returns it.
func (b *Browser) Confirm() (question string) {
	b.t.Helper()
	Await(b.t, "a question", func() bool { return b.call("/alert/text", "", &question) == nil })
	Must(b.t, b.call("/alert/accept", "{}", nil))
	return question
}

// The keys that are no letters.
const (
	Enter = "\ue007"
	Tab   = "\ue004"
)

// Type presses keys with the focus on an element.
func (b *Browser) Type(selector, keys string) {
	b.t.Helper()
	b.act(selector, "value", fmt.Sprintf(`{"text": %s}`, asJSON(keys)))
}

// Emulate sets the screen's width, and the colour scheme to light or dark.
func (b *Browser) Emulate(width int, scheme string) {
	b.t.Helper()
	Must(b.t, b.call("/goog/cdp/execute", fmt.Sprintf(`{"cmd": "Emulation.setDeviceMetricsOverride",
		"params": {"width": %d, "height": 860, "deviceScaleFactor": 1, "mobile": false}}`, width), nil))
	Must(b.t, b.call("/goog/cdp/execute", fmt.Sprintf(`{"cmd": "Emulation.setEmulatedMedia",
		"params": {"features": [{"name": "prefers-color-scheme", "value": %q}]}}`, scheme), nil))
}

// Errors returns what scripts and the content security policy have put into the console since the last call.
func (b *Browser) Errors() (messages string) {
	b.t.Helper()
	var entries []struct{ Source, Message string }
	Must(b.t, b.call("/se/log", `{"type": "browser"}`, &entries))
	for _, entry := range entries {
		if entry.Source != "network" {
			messages += entry.Message + "\n"
		}
	}
	return messages
}

// Violations returns the serious and critical findings of axe-core on the page as it is.
func (b *Browser) Violations() string {
	b.t.Helper()
	if b.Eval("typeof axe") == "undefined" {
		source, err := os.ReadFile(Tool("axe.js"))
		Must(b.t, err)
		_, err = b.try(string(source) + `; return ""`)
		Must(b.t, err)
	}
	return b.Eval(`axe.run({preload: false, resultTypes: ["violations"]}).then(({violations}) => violations.filter((v) => ["serious", "critical"].includes(v.impact))
		.map((v) => v.id + ": " + v.nodes[0].html.slice(0, 200) + " " + v.nodes[0].failureSummary).join("\n"))`)
}
