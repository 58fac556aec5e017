// Package api is the HTTP door onto a gate, for agents that run their own tools.
// openapi.yaml describes it. It also answers PIC's HTTP bridge.
package api

import (
	_ "embed"
	"net/http"
	"strings"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/door/listener"
)

//go:embed openapi.yaml
var openAPI []byte

type server struct {
	gate  *gate.Gate
	build Build
}

// A Build identifies the program to PIC's clients.
type Build struct{ Version, Commit string }

// New returns the API's handler, and tells the listener that will serve it how to treat its routes.
func New(g *gate.Gate, build Build, config *listener.Config) http.Handler {
	s := &server{g, build}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/calls", operation(s.ask))
	mux.Handle("POST /v1/calls/{id}/result", operation(s.report))
	mux.Handle("GET /v1/calls/{id}/evidence", operation(s.extract))
	mux.Handle("POST /v1/observations", operation(s.submit))
	mux.Handle("POST /v1/verify", operation(s.verify))
	mux.HandleFunc("GET /v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(openAPI) // a client that has gone cannot be told
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		listener.Error(w, http.StatusNotFound, "unknown-route", "nothing has this method and path: see GET /v1/openapi.yaml")
	})

	config.Ready, config.Public, config.Health = g.Ready, isForPIC, http.HandlerFunc(s.servePIC)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isForPIC(r) { // the same test that waives the token, so such a request cannot reach the gate
			s.servePIC(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	})
}

func isForPIC(r *http.Request) bool {
	return !strings.HasPrefix(r.URL.Path, "/v1/") || picPath(r) == "/v1/version"
}
