package keyfile

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// agentTimeout leaves a person time to confirm a key added with ssh-add -c.
const agentTimeout = 2 * time.Minute

// AgentKeys returns the Ed25519 keys of the ssh-agent at a Unix socket, usually
// $SSH_AUTH_SOCK. Each signature makes its own connection, so there is nothing to close.
func AgentKeys(socket string) ([]crypto.Signer, error) {
	held, err := askAgent(socket, agent.Agent.List)
	if err != nil {
		return nil, err
	}
	var keys []crypto.Signer
	for _, listed := range held {
		key, err := ssh.ParsePublicKey(listed.Blob)
		if err != nil {
			continue // a type that is newer than the library
		}
		public, err := fromSSH(key)
		if err != nil {
			continue // not Ed25519
		}
		keys = append(keys, &agentKey{socket: socket, key: key, public: public})
	}
	return keys, nil
}

type agentKey struct {
	socket string
	key    ssh.PublicKey
	public ed25519.PublicKey
}

func (k *agentKey) Public() crypto.PublicKey { return k.public }

// Sign relies on RFC 8709: the blob of an ssh-ed25519 signature is a plain Ed25519 signature.
func (k *agentKey) Sign(_ io.Reader, message []byte, options crypto.SignerOpts) ([]byte, error) {
	if options.HashFunc() != 0 {
		return nil, errors.New("ssh-agent signs whole messages only")
	}
	signature, err := askAgent(k.socket, func(a agent.Agent) (*ssh.Signature, error) { return a.Sign(k.key, message) })
	if err != nil {
		return nil, err
	}
	return signature.Blob, nil
}

func askAgent[T any](socket string, ask func(agent.Agent) (T, error)) (answer T, err error) {
	conn, err := net.DialTimeout("unix", socket, agentTimeout)
	if err != nil {
		return answer, fmt.Errorf("reaching ssh-agent: %w", err)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(agentTimeout)); err != nil {
		return answer, err
	}
	return ask(agent.NewClient(conn))
}
