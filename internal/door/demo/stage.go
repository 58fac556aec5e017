package demo

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tallystick-project/tallystick/gate"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

const probes = `probes:
  - tool: write_file
    observe: {file: args.path}
`

func rules(socket string) string {
	return `default: deny
rules:
  - tool: write_file
    impact: write
    decision: ask
    observe: {remote: ` + jcs.String("unix:"+socket).String() + `}
    expect: observation.after.sha256 == sha256(args.content)
  - tool: send_report
    impact: external
    decision: allow
    expect: observation.result.status == "succeeded"
`
}

// A stage is a state directory with a running gate, a person and an observer.
type stage struct {
	dir      string
	state    statedir.Dir
	store    *trust.Store
	gate     *gate.Gate
	approver gate.Approver
	cleanups []func()
}

func (s *stage) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stage) open(ctx context.Context) (err error) {
	// A socket's path must be short, which one under $TMPDIR may not be.
	const longestSocketPath = 100
	socket := s.path("observer.sock")
	if len(socket) > longestSocketPath {
		socket = filepath.Join("/tmp", filepath.Base(s.dir)+".sock")
	}
	if s.state, err = statedir.Resolve(s.path(StateDir)); err != nil {
		return err
	}
	if err := s.state.Create(statedir.Setup{Policy: []byte(rules(socket)), Person: "you"}); err != nil {
		return err
	}
	if err := s.startObserver(socket); err != nil {
		return err
	}
	person, err := s.state.Signer(s.store, statedir.PersonKey, trust.Authorizer, nil)
	if err != nil {
		return err
	}
	if s.gate, err = gate.Open(ctx, gate.Config{Dir: string(s.state), Server: "demo"}); err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, func() { _ = s.gate.Close() }) // the story closes it too, and checks
	s.approver = gate.Approver{Ledger: s.gate.Ledger(), Signer: person}
	return nil
}

// startObserver serves an observer whose key exists only in its own memory.
func (s *stage) startObserver(socket string) error {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	err = s.state.EditStore(func(entries []trust.Entry) ([]trust.Entry, error) {
		return append(entries, trust.Entry{ID: "probe", Identity: "probe", PublicKey: public, Roles: []trust.Role{trust.Observer}}), nil
	})
	if err != nil {
		return err
	}
	probe := &observer.Server{Trust: s.state.Store, Watcher: observer.NewWatcher(s.path("probe"))}
	var failures [3]error
	s.store, failures[0] = s.state.Store()
	probe.Signer, failures[1] = trust.NewSigner("probe", "probe", private)
	probe.Probes, failures[2] = policy.ParseProbes("probes.yaml", []byte(probes))
	if err := errors.Join(failures[:]...); err != nil {
		return err
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: probe, ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(listener) //nolint:errcheck // it ends when it is closed
	s.cleanups = append(s.cleanups, func() { server.Close(); probe.Close(); _ = os.RemoveAll(s.path("probe")) })
	return nil
}

// call takes a call through the gate to a tool, and approves it if the gate asks.
func (s *stage) call(ctx context.Context, name string, arguments jcs.Value, tool func(jcs.Value) error) (*gate.Verdict, error) {
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	approve := func(w gate.Waiting) {
		request, err := gate.Review(ctx, s.gate.Ledger(), w.RequestID)
		if err == nil {
			_, err = s.approver.Approve(ctx, request.ID, request.Digest)
		}
		if err != nil {
			giveUp(err)
		}
	}
	_, verdict, err := s.gate.Do(waiting, gate.Call{Tool: name, Arguments: arguments, Hold: time.Minute, OnWait: approve},
		func(_ context.Context, arguments jcs.Value) ([]byte, error) { return []byte(`"done"`), tool(arguments) })
	return verdict, errors.Join(err, context.Cause(waiting))
}
