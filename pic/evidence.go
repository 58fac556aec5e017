package pic

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/jcs"
)

// checkHasEvidence blocks a proposal without evidence if the policy requires some for any of these impacts.
func (p *Policy) checkHasEvidence(proposal jcs.Value, impacts ...string) error {
	entries := slices.Collect(proposal.Get("evidence").Elements())
	if p == nil || len(entries) > 0 {
		return nil
	}
	for _, impact := range impacts {
		if requires(p.RequireEvidence, impact) {
			return block(EvidenceRequired, "the policy requires evidence for the impact %q", impact)
		}
	}
	return nil
}

// checkEvidence checks every entry, and marks as trusted the provenance that a signature vouches for.
func (o *Options) checkEvidence(proposal jcs.Value, trusted map[string]bool) error {
	for entry := range proposal.Get("evidence").Elements() {
		id := entry.Get("id").TextOrEmpty()
		if isHashEntry(entry) {
			// A hash shows only that a file is intact, so it makes no provenance trusted.
			if err := o.checkHash(entry); err != nil {
				return block(EvidenceFailed, "evidence %.80q: %v", id, err)
			}
			continue
		}
		if err := o.checkSignature(entry, proposal); err != nil {
			return block(EvidenceFailed, "evidence %.80q: %v", id, err)
		}
		if _, isProvenance := trusted[id]; isProvenance {
			trusted[id] = true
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
	if err != nil {
		return err
	}
	if len(content) > maxFile {
		return fmt.Errorf("the file is larger than the limit of %d bytes", maxFile)
	}
	if jcs.Sum(content).Hex() != entry.Get("sha256").TextOrEmpty() {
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
	key, err := o.Keyring.activeKey(entry.Get("key_id").TextOrEmpty(), o.Clock)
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

// attestationIn returns the attestation in a payload, or the zero Value for a legacy payload.
// A legacy payload binds nothing, so a faulty attestation must be an error, and never be taken for one.
func attestationIn(payload []byte) (jcs.Value, error) {
	attestation, strictErr := jcs.SafeLiterals.Parse(payload)
	if refusal, ok := errors.AsType[*jcs.Error](strictErr); ok && refusal.Fault == jcs.TooDeep {
		return jcs.Value{}, strictErr
	}
	// A lenient reading tells whether the payload was meant as an attestation.
	var members map[string]jsontext.Value
	lenientErr := json.Unmarshal(payload, &members, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if lenientErr != nil || members["attestation_version"] == nil {
		return jcs.Value{}, nil
	}
	switch {
	case strictErr != nil:
		return jcs.Value{}, fmt.Errorf("the attestation has no canonical form: %w", strictErr)
	case attestation.Get("attestation_version").TextOrEmpty() != "PIC-ATT/1.0":
		return jcs.Value{}, errors.New(`attestation_version must be "PIC-ATT/1.0"`)
	case attestation.Len() > maxPayload:
		return jcs.Value{}, fmt.Errorf("the canonical attestation is larger than the limit of %d bytes", maxPayload)
	}
	return attestation, nil
}

// checkBindings checks that an attestation is of this very proposal, and has not expired.
func (o *Options) checkBindings(attestation, proposal jcs.Value) error {
	var ids []jcs.Value
	for source := range proposal.Get("provenance").Elements() {
		ids = append(ids, source.Get("id"))
	}
	digests := digestsOf(proposal)
	bindings := []jcs.Member{
		jcs.M("tool", proposal.Get("action").Get("tool")),
		jcs.M("impact", proposal.Get("impact")),
		jcs.M("provenance_ids", jcs.Array(ids...)),
		jcs.M("args_digest", jcs.String(digests.Args.String())),
		jcs.M("claims_digest", jcs.String(digests.Claims.String())),
		jcs.M("intent_digest", jcs.String(digests.Intent.String())),
	}
	for _, binding := range bindings {
		attested := attestation.Get(binding.Name)
		if binding.Name == "intent_digest" && attested.IsZero() {
			continue // it is optional
		}
		if !attested.Equal(binding.Value) {
			return fmt.Errorf("the attestation's %s is not the proposal's", binding.Name)
		}
	}

	written := attestation.Get("expires_at")
	if written.IsZero() {
		return nil
	}
	expiry, err := time.Parse(time.RFC3339, written.TextOrEmpty())
	if err != nil || !strictTimestamp().MatchString(written.TextOrEmpty()) {
		return errors.New("the attestation's expires_at must be an RFC 3339 time with a zone")
	}
	if o.Clock == nil || expiry.Before(o.Clock()) {
		return errors.New("the attestation has expired")
	}
	return nil
}

// strictTimestamp refuses what time.Parse lets by, such as a one-digit hour or a decimal comma.
var strictTimestamp = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`)
})
