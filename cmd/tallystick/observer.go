package main

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/door/listener"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/observer"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

func (a *app) observerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "observer PROBES --key KEY",
		Short: "Run an independent observer, which signs what each call really did",
		Long: `Watch the calls that gates report, and sign what the probes in the file PROBES see
before and after each. Run it as another user or on another host, so that neither
the agent nor the gate can reach its key or its files. A rule of the gate's policy
names it with observe: {remote: ADDRESS}.

  probes:
    - tool: write_file
      when: within(args.path, "/srv/docs")
      observe: {file: args.path}

TCP needs a token. A Unix socket admits its owner and group, and needs a token only
if you give --token-file.`,
		Example: `  tallystick key new probe --role observer --out probe.key
  tallystick key trust probe.key.pub.jwk --role observer     # as the gate's user
  tallystick observer probes.yaml --key probe.key --trust trust.json --listen unix:/run/observer/sock
  tallystick observer probes.yaml --check`,
		Args: cobra.ExactArgs(1),
	}
	loadSigner := a.signerFlags(cmd, trust.Observer, "")
	trustPath := cmd.Flags().String("trust", "", "trust store `file` with the authorizers' keys (default the state directory's)")
	check := cmd.Flags().Bool("check", false, "only validate the probe file")
	listen := a.listenFlags(cmd, "observer", "127.0.0.1:7581")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		probes, err := statedir.ReadPolicy(args[0], policy.ParseProbes)
		if err != nil {
			return err
		}
		if *check {
			return a.printValid(args[0])
		}
		if !cmd.Flags().Changed("trust") {
			dir, err := a.stateDir()
			if err != nil {
				return withHint(err, "or give --trust with a copy of the gate's trust.json")
			}
			*trustPath = dir.TrustPath()
		}
		signer, err := loadSigner()
		if err != nil {
			return err
		}
		server := &observer.Server{
			Probes: probes,
			Signer: signer,
			Trust:  func() (*trust.Store, error) { return statedir.ReadStore(*trustPath) },
			Log:    listen.logger(),
		}
		err = server.CheckIndependent()
		if errors.Is(err, observer.ErrNotIndependent) {
			return withHint(err, "make it a key of its own: tallystick key new probe --role observer --out probe.key")
		}
		if err != nil {
			return err
		}
		claims, err := os.MkdirTemp("", "tallystick-observer")
		if err != nil {
			return err
		}
		defer os.RemoveAll(claims)
		server.Watcher = observer.NewWatcher(claims)
		defer server.Close()

		ctx, stop := untilStopped(cmd)
		defer stop()
		return serveObserver(ctx, listen, server)
	}
	return cmd
}

func serveObserver(ctx context.Context, listen *listenOptions, server *observer.Server) error {
	listen.MaxBody = jcs.MaxSize
	listen.Ready = func(context.Context) error {
		_, err := server.Trust()
		return err
	}
	if !strings.HasPrefix(listen.Address, "unix:") || listen.tokenFile != "" {
		return listen.serve(ctx, server)
	}
	// The socket's permissions decide who may connect. Every route is public, and the listener's token is given to nobody.
	listen.Token = rand.Text()
	listen.Public = func(*http.Request) bool { return true }
	l, err := listener.Listen(listen.Config)
	if err != nil {
		return err
	}
	listen.logger().Info("listening", "url", l.URL())
	return l.Serve(ctx, server)
}
