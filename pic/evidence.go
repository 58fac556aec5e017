package pic

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/jcs"
)

func (p *Policy) checkHasEvidence(proposal jcs.Value, impacts ...string) error {
	for range proposal.Get("evidence").Elements() {
		return nil
	}
	for _, impact := range impacts {
		if p != nil && requires(p.RequireEvidence, impact) {
			return block(EvidenceRequired, "the policy requires evidence for the impact %q", impact)
		}
	}
	return nil
}

// checkEvidence checks every entry, and marks as trusted the provenance that a signature vouches for.
func (o *Options) checkEvidence(proposal jcs.Value, trusted map[string]bool) error {
	for entry := range proposal.Get("evidence").Elements() {
		id := entry.Get("id").TextOrEmpty()
		var err error
		if isHashEntry(entry) {
			err = o.checkHash(entry) // shows integrity only, and vouches for nothing
		} else if err = o.checkSignature(entry, proposal); err == nil {
			if _, isProvenance := trusted[id]; isProvenance {
				trusted[id] = true
			}
		}
		if err != nil {
			return block(EvidenceFailed, "evidence %.80q: %v", id, err)
		}
	}
	return nil
}

func (o *Options) checkHash(entry jcs.Value) error {
	path, ok := strings.CutPrefix(entry.Get("ref").TextOrEmpty(), "file://")
	if !ok {
		return errors.New("ref must start with file://")
	}
	if end := strings.IndexAny(path, "?#"); end >= 0 {
		path = path[:end]
	}
	if o.OpenEvidence == nil {
		return errors.New("no folder is configured for evidence files")
	}
	file, err := o.OpenEvidence(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return errors.New("ref is not a regular file")
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	switch {
	case err != nil:
		return err
	case len(content) > maxFile:
		return fmt.Errorf("the file is larger than the limit of %d bytes", maxFile)
	case jcs.Sum(content).Hex() != entry.Get("sha256").TextOrEmpty():
		return fmt.Errorf("the file %.80q does not have this hash", path)
	}
	return nil
}

func (o *Options) checkSignature(entry, proposal jcs.Value) error {
	signed := []byte(entry.Get("payload").TextOrEmpty())
	if len(signed) > maxPayload {
		return fmt.Errorf("the payload is larger than the limit of %d bytes", maxPayload)
	}
	attestation, err := attestationIn(signed)
	if err != nil {
		return err
	}
	if !attestation.IsZero() {
		signed = attestation.AppendTo(nil)
	}
	key, err := o.Keyring.active(entry.Get("key_id").TextOrEmpty(), o.Clock)
	if err != nil {
		return err
	}
	encoded := entry.Get("signature").TextOrEmpty()
	signature, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(encoded) != 88 || len(signature) != ed25519.SignatureSize { // the decoder skips newlines
		return errors.New("the signature must be 88 characters of standard base64")
	}
	if !ed25519.Verify(key, signed, signature) {
		return errors.New("the signature does not verify")
	}
	if attestation.IsZero() {
		return nil // a legacy payload binds nothing
	}
	return o.checkBindings(attestation, proposal)
}

// attestationIn returns the zero Value for a legacy payload. A faulty attestation never passes for one.
func attestationIn(payload []byte) (jcs.Value, error) {
	attestation, err := jcs.SafeLiterals.Parse(payload)
	if refusal, ok := errors.AsType[*jcs.Error](err); ok && refusal.Fault == jcs.TooDeep {
		return jcs.Value{}, err
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(payload, &members, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) != nil || members["attestation_version"] == nil {
		return jcs.Value{}, nil
	}
	switch {
	case err != nil:
		return jcs.Value{}, fmt.Errorf("the attestation has no canonical form: %w", err)
	case attestation.Get("attestation_version").TextOrEmpty() != "PIC-ATT/1.0":
		return jcs.Value{}, errors.New(`attestation_version must be "PIC-ATT/1.0"`)
	case attestation.Len() > maxPayload:
		return jcs.Value{}, fmt.Errorf("the canonical attestation is larger than the limit of %d bytes", maxPayload)
	}
	return attestation, nil
}

func (o *Options) checkBindings(attestation, proposal jcs.Value) error {
	var ids []jcs.Value
	for source := range proposal.Get("provenance").Elements() {
		ids = append(ids, source.Get("id"))
	}
	digests := digestsOf(proposal)
	for _, binding := range []jcs.Member{
		jcs.M("tool", proposal.Get("action").Get("tool")),
		jcs.M("impact", proposal.Get("impact")),
		jcs.M("provenance_ids", jcs.Array(ids...)),
		jcs.M("args_digest", jcs.String(digests.Args.String())),
		jcs.M("claims_digest", jcs.String(digests.Claims.String())),
		jcs.M("intent_digest", jcs.String(digests.Intent.String())),
	} {
		attested := attestation.Get(binding.Name)
		if omitted := attested.IsZero() && binding.Name == "intent_digest"; !omitted && !attested.Equal(binding.Value) {
			return fmt.Errorf("the attestation's %s is not the proposal's", binding.Name)
		}
	}

	if written := attestation.Get("expires_at"); !written.IsZero() {
		expiry, err := time.Parse(time.RFC3339, written.TextOrEmpty())
		if err != nil || !strictTimestamp().MatchString(written.TextOrEmpty()) {
			return errors.New("the attestation's expires_at must be an RFC 3339 time with a zone")
		}
		if o.Clock == nil || expiry.Before(o.Clock()) {
			return errors.New("the attestation has expired")
		}
	}
	return nil
}

// strictTimestamp refuses what time.Parse lets by, such as a one-digit hour or a decimal comma.
var strictTimestamp = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
})
