package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/listener"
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
		Example: `  tallystick key new witness --role observer --out witness.key
  tallystick key trust witness.key.pub.jwk --role observer     # as the gate's user
  tallystick observer probes.yaml --key witness.key --trust trust.json --listen unix:/run/witness/sock
  tallystick observer probes.yaml --check`,
		Args: cobra.ExactArgs(1),
	}
	loadSigner := a.signerFlags(cmd, trust.Observer, "")
	trustPath := cmd.Flags().String("trust", "", "trust store `file` with the authorizers' keys (default the state directory's)")
	check := cmd.Flags().Bool("check", false, "only validate the probe file")
	listen := a.listenFlags(cmd, "observer", "127.0.0.1:7581")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		witness := &observer.Witness{Log: listen.logger(), Trust: func() (*trust.Store, error) { return trust.LoadStore(*trustPath) }}
		if witness.Probes, err = policy.LoadProbes(args[0]); err != nil {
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
		if witness.Signer, err = loadSigner(); err != nil {
			return err
		}
		if err := checkIndependent(witness); err != nil {
			return err
		}
		claims, err := os.MkdirTemp("", "tallystick-observer")
		if err != nil {
			return err
		}
		defer os.RemoveAll(claims)
		witness.Watcher = observer.NewWatcher(claims)
		defer witness.Close()

		ctx, stop := untilStopped(cmd)
		defer stop()
		return serveWitness(ctx, listen, witness)
	}
	return cmd
}

// checkIndependent refuses at the start a key whose observations no verifier would count.
func checkIndependent(witness *observer.Witness) error {
	store, err := witness.Trust()
	if err != nil {
		return err
	}
	for _, key := range store.Keys(trust.Executor) {
		if key.PublicKey().Equal(witness.Signer.PublicKey()) || key.Identity() == witness.Signer.Identity() {
			return withHint(fmt.Errorf("the observer would sign with the key or the name of the executor %q, and so not be independent", key.Identity()),
				"make it a key of its own: tallystick key new witness --role observer --out witness.key")
		}
	}
	return nil
}

func serveWitness(ctx context.Context, listen *listenOptions, witness *observer.Witness) error {
	listen.MaxBody = jcs.MaxSize
	listen.Ready = func(context.Context) error { _, err := witness.Trust(); return err }
	if !strings.HasPrefix(listen.Address, "unix:") || listen.tokenFile != "" {
		return listen.serve(ctx, witness)
	}
	// The socket's permissions say who may connect, so nobody is given the token.
	listen.Token, listen.Public = rand.Text(), func(*http.Request) bool { return true }
	l, err := listener.Listen(listen.Config)
	if err != nil {
		return err
	}
	listen.logger().Info("listening", "url", l.URL())
	return l.Serve(ctx, witness)
}
