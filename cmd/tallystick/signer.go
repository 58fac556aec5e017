package main

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/keyfile"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/trust"
)

// agentKeyName is the value of --key that selects ssh-agent.
const agentKeyName = "ssh-agent"

// stateDir returns the state directory, which must exist.
func (a *app) stateDir() (statedir.Dir, error) { return statedir.Open(a.dirFlag) }

// stateAndTrust returns the state directory and its trust store.
func (a *app) stateAndTrust() (statedir.Dir, *trust.Store, error) {
	dir, err := a.stateDir()
	if err != nil {
		return "", nil, err
	}
	store, err := dir.Store()
	return dir, store, err
}

// signerFlags adds --key, --key-id, --identity and --passphrase-file to a command
// that signs in this role, and returns the function that loads the signer.
// defaultKey names a key of the state directory; if it is empty, --key is required.
func (a *app) signerFlags(cmd *cobra.Command, role trust.Role, defaultKey string) func() (*trust.Signer, error) {
	c := &keyChoice{app: a, role: role}
	flags := cmd.Flags()
	flags.StringVar(&c.key, "key", defaultKey, "the "+string(role)+"'s `key`: a name in the state directory, a file (JWK, PKCS#8, OpenSSH), or ssh-agent")
	flags.StringVar(&c.id, "key-id", "", "the `kid` that verifiers know the key by (default from the trust store, else the JWK)")
	flags.StringVar(&c.identity, "identity", "", "the `name` that verifiers know its holder by (default from the trust store, else the JWK)")
	c.passphraseFile = passphraseFileFlag(cmd)
	return c.signer
}

// A keyChoice is what the flags say about the key to sign with.
type keyChoice struct {
	app               *app
	role              trust.Role
	key, id, identity string
	passphraseFile    *string
}

func (c *keyChoice) signer() (*trust.Signer, error) {
	if c.key == "" {
		return nil, withHint(fmt.Errorf("--key is required: the %s signs with a key of its own", c.role),
			"make one with: tallystick key new NAME --role %s", c.role)
	}
	dir, store, noDir := c.app.stateAndTrust()
	if noDir != nil && !errors.Is(noDir, statedir.ErrMissing) {
		return nil, noDir
	}
	if c.key == agentKeyName {
		return c.fromAgent(store, nil)
	}
	path := keyPath(dir, c.key)
	file, err := keyfile.Read(path)
	if errors.Is(err, os.ErrNotExist) && statedir.CheckKeyName(c.key) == nil {
		err = withHint(cmp.Or(noDir, fmt.Errorf("no key named %q in %s, and no such file", c.key, dir)),
			"--key takes the name of a key in the state directory, a key file, or ssh-agent")
	}
	if err != nil {
		return nil, err
	}
	if path == c.key && !isTrusted(store, file.PublicKey, c.role) {
		c.id, c.identity = cmp.Or(c.id, file.ID), cmp.Or(c.identity, file.Identity)
	}
	if !file.IsPrivate() {
		return c.fromAgent(store, file.PublicKey)
	}
	private, err := c.unlock(file, path)
	if err != nil {
		return nil, err
	}
	return c.named(store, private)
}

// keyPath prefers the state directory's key to a file in the working directory, where an agent can write.
func keyPath(dir statedir.Dir, nameOrPath string) string {
	if dir != "" && statedir.CheckKeyName(nameOrPath) == nil {
		if _, err := os.Lstat(dir.KeyPath(nameOrPath)); err == nil {
			return dir.KeyPath(nameOrPath)
		}
	}
	return nameOrPath
}

func isTrusted(store *trust.Store, public ed25519.PublicKey, role trust.Role) bool {
	key, err := store.KeyFor(public, role)
	return err == nil && key.InService(time.Now().Unix()) == nil
}

func (c *keyChoice) unlock(file *keyfile.File, path string) (private crypto.Signer, err error) {
	try := func(passphrase []byte, err error) (crypto.Signer, error) {
		if err != nil {
			return nil, err
		}
		return file.Unlock(passphrase)
	}
	switch {
	case !file.Encrypted:
		private, err = file.Unlock(nil)
	case *c.passphraseFile != "":
		private, err = try(readPassphraseFile(*c.passphraseFile))
	default:
		private, err = try(c.app.askPassphrase("Passphrase for " + path + ": "))
		// People expect to be asked again, and would type it into their shell.
		for tries := 1; tries < 3 && errors.Is(err, keyfile.ErrWrongPassphrase); tries++ {
			private, err = try(c.app.askPassphrase("Wrong passphrase. Try again: "))
		}
	}
	if errors.Is(err, errNoTerminal) {
		err = withHint(err, "run this in a terminal, or give --passphrase-file FILE, or ssh-add the key and give --key ssh-agent")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return private, nil
}

// fromAgent signs with the agent's copy of this public key. Given none, it takes
// the one key that the store trusts in the role, or else the agent's only key.
func (c *keyChoice) fromAgent(store *trust.Store, public ed25519.PublicKey) (*trust.Signer, error) {
	keys, err := agentKeys()
	if err != nil && public != nil {
		err = fmt.Errorf("%s is a public key, which signs only through ssh-agent: %w", c.key, err)
	}
	if err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(slices.Clone(keys), func(key crypto.Signer) bool {
		if public != nil {
			return !public.Equal(key.Public())
		}
		return !isTrusted(store, key.Public().(ed25519.PublicKey), c.role)
	})
	if len(wanted) == 0 && public == nil {
		wanted = keys
	}
	switch len(wanted) {
	case 0:
		return nil, withHint(errors.New("ssh-agent does not hold the key"), "add it with ssh-add -c FILE, which asks you before each use")
	case 1:
		return c.named(store, wanted[0])
	}
	return nil, withHint(fmt.Errorf("ssh-agent holds %d keys that might be meant", len(wanted)), "choose one by giving its public key file as --key")
}

func agentKeys() ([]crypto.Signer, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("no ssh-agent is running: SSH_AUTH_SOCK is not set")
	}
	return keyfile.AgentKeys(socket)
}

// named fills in from the store what the flags leave open, and refuses a key that the store has ruled out.
func (c *keyChoice) named(store *trust.Store, private crypto.Signer) (*trust.Signer, error) {
	public, err := trust.PublicKeyOf(private)
	if err != nil {
		return nil, err
	}
	id, identity := c.id, c.identity
	trusted, err := store.KeyFor(public, c.role)
	switch {
	case err == nil:
		id, identity = cmp.Or(id, trusted.ID()), cmp.Or(identity, trusted.Identity())
		err = trusted.InService(time.Now().Unix())
	case errors.Is(err, trust.ErrUnknownKey) && id == "":
		return nil, withHint(fmt.Errorf("%s has no kid, since it is %w", c.key, trust.ErrUnknownKey),
			"give --key-id and --identity as verifiers know them, or add it with tallystick key trust")
	case errors.Is(err, trust.ErrUnknownKey):
		err = nil
	}
	if err != nil {
		return nil, withHint(err, "see tallystick key list, and choose another with --key")
	}
	if identity == "" && c.role != trust.Authorizer {
		return nil, withHint(fmt.Errorf("an %s needs an identity", c.role), "give --identity as verifiers know it")
	}
	return trust.NewSigner(id, identity, private)
}
