// Package web serves the page of `tfagent ui`. It renders on the server, keeps nothing between requests,
// and does all that it does through a client.Client, with the viewer's own rights.
package web

import (
	"context"
	"embed"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/a-h/templ"

	"github.com/tfagent/tfagent/internal/client"
	"github.com/tfagent/tfagent/internal/text/digest"
)

// Options say what is shown, and to whom.
type Options struct {
	Client *client.Client
	// Namespaces is empty for all of them.
	Namespaces []string
	// Key is the secret that a browser must show if Client has a credential. If it is empty, each viewer brings a token.
	Key string
}

type server struct {
	Options
	// turns bounds the requests that are being answered, and so the memory that they take.
	turns chan struct{}
}

const (
	requestsAtOnce = 4
	// patience is how long the cluster has to answer.
	patience = 10 * time.Second
	maxForm  = 16 << 10
)

// Serve serves the page until ctx ends.
func Serve(ctx context.Context, listener net.Listener, options Options) error {
	served := &http.Server{Handler: handler(options), ReadTimeout: patience, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	defer context.AfterFunc(ctx, func() { _ = served.Close() })()
	if err := served.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func handler(options Options) http.Handler {
	s, mux := &server{options, make(chan struct{}, requestsAtOnce)}, http.NewServeMux()
	const workspace = "/n/{namespace}/w/{name}"
	for pattern, screen := range map[string]screen{
		"GET /{$}": fleetScreen, "GET /graph": graphScreen, "GET /rollouts": rolloutsScreen,
		"GET " + workspace: overviewScreen, "GET " + workspace + "/plan": planScreen,
		"GET " + workspace + "/runs": runsScreen, "GET " + workspace + "/runs/{number}": runScreen, "GET " + workspace + "/audit": auditScreen,
		"GET " + workspace + "/previews": previewsScreen, "GET " + workspace + "/previews/{number}": previewScreen,
		"GET " + workspace + "/outputs": outputsScreen, "GET " + workspace + "/snapshots": snapshotsScreen,
		"POST " + workspace + "/ask": ask, "POST " + workspace + "/decide": decide,
		"/": func(*visit) (templ.Component, error) { return nil, errNotFound },
	} {
		mux.Handle(pattern, s.admitted(s.showing(screen)))
	}
	mux.HandleFunc("GET /assets/{version}/{file}", serveAsset)
	mux.HandleFunc("GET /healthz", func(response http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(response, "ok\n") })
	if options.Key == "" {
		mux.HandleFunc("POST /login", s.logIn)
		mux.HandleFunc("POST /logout", logOut)
	}
	protected := http.MaxBytesHandler(http.NewCrossOriginProtection().Handler(mux), maxForm)
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		header := response.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		if options.Key != "" && !isLoopback(request.Host) { // another site's name can be made to point here
			http.Error(response, "open the address that tfagent ui has printed", http.StatusMisdirectedRequest)
			return
		}
		protected.ServeHTTP(response, request)
	})
}

//go:embed assets
var assets embed.FS

// assetVersion changes with the assets, so that browsers can keep them.
var assetVersion = sync.OnceValue(func() string {
	sum := digest.New()
	files, _ := assets.ReadDir("assets") // it is embedded
	for _, file := range files {
		data, _ := assets.ReadFile("assets/" + file.Name())
		sum.Bytes(data)
	}
	return sum.String()[:12]
})

func asset(name string) string { return "/assets/" + assetVersion() + "/" + name }

func serveAsset(response http.ResponseWriter, request *http.Request) {
	if request.PathValue("version") == assetVersion() {
		response.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(response, request, assets, "assets/"+request.PathValue("file"))
}
