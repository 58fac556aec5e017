package gate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/statedir"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/policy"
	"github.com/tallystick-project/tallystick/trust"
)

// A snapshot is the state directory at one moment.
type snapshot struct {
	policy *policy.Policy
	keyring
}

type keyring struct {
	trust              *trust.Store
	executor, observer *trust.Signer // the gate's key, in its two roles
	authorizer         *trust.Signer // the policy's key
}

func (s snapshot) verifier() *evidence.Verifier {
	return &evidence.Verifier{Trust: s.trust, Policy: s.policy, Executor: s.executor.Identity()}
}

// inService notices a key whose not_after has passed since it was loaded.
func (k keyring) inService(now int64) error {
	for role, signer := range map[trust.Role]*trust.Signer{trust.Executor: k.executor, trust.Authorizer: k.authorizer} {
		key, err := k.trust.Key(signer.ID(), role)
		if err == nil {
			err = key.InService(now)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// settings follows policy.yaml and trust.json. It compares their content, since
// an edit need not change a file's size or time.
type settings struct {
	dir    statedir.Dir
	onKeys func(executor *trust.Signer, store *trust.Store)

	mu                    sync.Mutex
	policyFile, trustFile followedFile
	good                  snapshot // the last that loaded, of each file
}

func newSettings(dir statedir.Dir) *settings {
	s := &settings{dir: dir, onKeys: func(*trust.Signer, *trust.Store) {}}
	s.policyFile.path, s.policyFile.load = dir.PolicyPath(), s.loadPolicy
	s.trustFile.path, s.trustFile.load = dir.TrustPath(), s.loadKeys
	return s
}

// current returns what the files say now. With an error, it returns what they said before.
func (s *settings) current() (snapshot, error) { return s.refresh(&s.trustFile, &s.policyFile) }

// keys is for logging what has already happened, which a broken file must not prevent.
func (s *settings) keys() keyring {
	now, _ := s.refresh(&s.trustFile)
	return now.keyring
}

func (s *settings) refresh(files ...*followedFile) (now snapshot, err error) {
	var arrived [2]uint64
	for i, file := range files {
		arrived[i] = file.reads.Load()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, file := range files {
		// A read that began after the caller arrived is as good as its own.
		if file.reads.Load() == arrived[i] {
			file.reads.Add(1)
			file.err = file.read()
		}
		err = cmp.Or(err, file.err)
	}
	return s.good, err
}

func (s *settings) loadPolicy(content []byte) error {
	p, err := policy.Parse(s.dir.PolicyPath(), content)
	if err == nil {
		s.good.policy = p
	}
	return err
}

// loadKeys reads the private keys again too, since a rotation ends by changing the store.
func (s *settings) loadKeys(content []byte) error {
	var k keyring
	var err error
	k.trust, err = trust.ParseStore(content)
	if err != nil {
		return fmt.Errorf("%s: %w", s.dir.TrustPath(), err)
	}
	var errs [3]error
	k.executor, errs[0] = s.dir.Signer(k.trust, statedir.GateKey, trust.Executor, nil)
	k.observer, errs[1] = s.dir.Signer(k.trust, statedir.GateKey, trust.Observer, nil)
	k.authorizer, errs[2] = s.dir.Signer(k.trust, statedir.PolicyKey, trust.Authorizer, nil)
	if err = cmp.Or(errs[:]...); err == nil {
		s.good.keyring = k
	}
	// Even with an error: the ledger must learn that its key was revoked.
	s.onKeys(s.good.executor, k.trust)
	return err
}

type followedFile struct {
	path  string
	load  func(content []byte) error
	reads atomic.Uint64 // how many have begun

	err     error // of the last read
	loaded  bool  // content is in force
	content []byte
	scratch bytes.Buffer
}

func (f *followedFile) read() error {
	file, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // spares four system calls, and never waits on a pipe
	if err != nil {
		return err
	}
	f.scratch.Reset()
	_, err = f.scratch.ReadFrom(io.LimitReader(file, textfile.MaxSize+1))
	if err = errors.Join(err, file.Close()); err != nil || f.loaded && bytes.Equal(f.scratch.Bytes(), f.content) {
		return err
	}
	f.content = bytes.Clone(f.scratch.Bytes())
	err = f.load(f.content)
	f.loaded = err == nil
	return err
}
