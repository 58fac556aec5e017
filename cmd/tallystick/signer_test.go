package main

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/crypto/ssh/agent"

	"github.com/tallystick-project/tallystick/internal/keyfile"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/trust"
)

func TestSignerFlags(t *testing.T) {
	samples := filepath.Join(testkit.Root(), "internal", "keyfile", "testdata")
	socket := filepath.Join(t.TempDir(), "s")
	t.Chdir(t.TempDir())
	testkit.Check(t, os.CopyFS(".", os.DirFS(samples)))
	testkit.Check(t, os.WriteFile("right", []byte("\ufeffsesame\r\n"), 0o600))
	testkit.Check(t, os.WriteFile("wrong", []byte("sesame \n"), 0o600))
	testkit.Check(t, os.WriteFile("policy", testkit.ReadFile(t, "pkcs8.pem"), 0o600))
	_, err := statedir.WriteKeyPair("probe", "probe.key", "probe.pub", trust.Entry{Identity: "watcher", Roles: []trust.Role{trust.Observer}}, nil)
	testkit.Check(t, err)

	dir := statedir.Dir("state")
	testkit.Check(t, dir.Create(statedir.Setup{Person: "ops"}))
	for _, entry := range []trust.Entry{{ID: "stolen", Revoked: true}, {ID: "old", NotAfter: 1}} {
		entry.Roles = []trust.Role{trust.Authorizer}
		_, err := dir.AddKey(entry.ID, entry, nil)
		testkit.Check(t, err)
	}
	serveSSHAgent(t, socket, "openssh", dir.KeyPath(statedir.PersonKey), dir.KeyPath("old"))

	for _, c := range []struct {
		dir   string
		role  trust.Role
		flags string
		want  string // matches "kid identity", or the error
	}{
		{"state", trust.Authorizer, "", `^person-\w+ ops$`},
		{"state", trust.Authorizer, "--key policy", `^policy-\w+ policy$`}, // and not the file of that name
		{"state", trust.Observer, "--key state/keys/gate.key", `^gate-\w+ gate$`},
		{"state", trust.Authorizer, "--key gate", "not an authorizer"},
		{"state", trust.Authorizer, "--key stolen --key-id other", "is revoked"},
		{"state", trust.Authorizer, "--key old", "was retired"},
		{"state", trust.Authorizer, "--key nobody", `no key named "nobody"`},
		{"state", trust.Authorizer, "--key=", "--key is required"},
		{"state", trust.Authorizer, "--key ssh-agent", `^person-\w+ ops$`},
		{"none", trust.Authorizer, "", "tallystick init"},
		{"none", trust.Observer, "--key probe.key", `^probe-\w+ watcher$`},
		{"none", trust.Observer, "--key probe.key --key-id k --identity i", "^k i$"},
		{"none", trust.Authorizer, "--key pkcs8.pem", "has no kid"},
		{"none", trust.Authorizer, "--key pkcs8.pem --key-id k", "^k $"},
		{"none", trust.Observer, "--key pkcs8.pem --key-id k", "an observer needs an identity"},
		{"none", trust.Authorizer, "--key pkcs8-encrypted.pem --key-id k", "no terminal"},
		{"none", trust.Authorizer, "--key pkcs8-encrypted.pem --key-id k --passphrase-file right", "^k $"},
		{"none", trust.Authorizer, "--key openssh-encrypted --key-id k --passphrase-file wrong", "wrong passphrase"},
		{"none", trust.Authorizer, "--key ssh-agent --key-id k", "holds 3 keys"},
		{"none", trust.Authorizer, "--key openssh.pub --key-id k", "^k $"},
		{"none", trust.Observer, "--key probe.pub", "ssh-agent does not hold the key"},
	} {
		cmd := &cobra.Command{}
		load := (&app{dirFlag: c.dir, stderr: io.Discard}).signerFlags(cmd, c.role, statedir.PersonKey)
		testkit.Check(t, cmd.ParseFlags(strings.Fields(c.flags)))
		signer, err := load()
		var got string
		if err == nil {
			got = signer.ID() + " " + signer.Identity()
			_, err = signer.Sign([]byte("message"))
		}
		if err != nil {
			got = err.Error()
		}
		if !regexp.MustCompile(c.want).MatchString(got) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func serveSSHAgent(t *testing.T, socket string, keyFiles ...string) {
	keyring := agent.NewKeyring()
	for _, path := range keyFiles {
		file, err := keyfile.Read(path)
		testkit.Check(t, err)
		private, err := file.Unlock(nil)
		testkit.Check(t, err)
		testkit.Check(t, keyring.Add(agent.AddedKey{PrivateKey: private}))
	}
	listener, err := net.Listen("unix", socket)
	testkit.Check(t, err)
	t.Cleanup(func() { listener.Close() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keyring, conn) // until the client hangs up
			conn.Close()
		}
	}()
}
