// Package pic verifies PIC/1.0 action proposals (Core and Evidence, by the 0.9.1
// rules) and computes their digests.
//
// A proposal is an agent's own account of why it calls a tool. One with a high
// impact passes only if it cites a source that a trusted key has vouched for.
// The zero [Options] are the strict ones.
package pic

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/tallystick-project/tallystick/jcs"
)

// A Code is one of PIC's portable error codes.
type Code string

// The codes.
const (
	InvalidRequest      Code = "PIC_INVALID_REQUEST"
	LimitExceeded       Code = "PIC_LIMIT_EXCEEDED"
	SchemaInvalid       Code = "PIC_SCHEMA_INVALID"
	DuplicateID         Code = "PIC_DUPLICATE_ID"
	ToolBindingMismatch Code = "PIC_TOOL_BINDING_MISMATCH"
	EvidenceRequired    Code = "PIC_EVIDENCE_REQUIRED"
	EvidenceFailed      Code = "PIC_EVIDENCE_FAILED"
	VerifierFailed      Code = "PIC_VERIFIER_FAILED"
	ArgBindingMismatch  Code = "PIC_ARG_BINDING_MISMATCH"
)

// An Error blocks a proposal.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

func block(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Options configure verification.
type Options struct {
	// Tool, unless empty, is the tool that was invoked.
	Tool string
	// Impact is the caller's own rating of the call. If it or the policy's is high, the proposal is judged as high.
	Impact  string
	Policy  *Policy
	Keyring *Keyring
	// OpenEvidence opens a file that hash evidence names. The name is the agent's, so
	// keep it inside one folder, as os.OpenInRoot does. If it is nil, no file can be named.
	OpenEvidence func(name string) (fs.File, error)
	// Clock, such as time.Now, serves expiry and the time budget. If it is nil, whatever can expire has expired.
	Clock func() time.Time

	// UnsafeTrustDeclared believes provenance that calls itself trusted: it turns strict trust off.
	UnsafeTrustDeclared bool
	// UnsafeSkipEvidence checks only the shape of evidence, and never requires any.
	UnsafeSkipEvidence bool
}

// Verified proves that a proposal passed under some options.
type Verified struct {
	proposal jcs.Value
	impact   string
}

// Proposal returns the proposal.
func (v *Verified) Proposal() jcs.Value { return v.proposal }

// Impact returns the effective impact.
func (v *Verified) Impact() string { return v.impact }

// Digests returns the proposal's three digests.
func (v *Verified) Digests() Digests { return digestsOf(v.proposal) }

// Verify checks a proposal, which is best parsed under [jcs.SafeLiterals]; one that
// was refused there is blocked here. The error is an [*Error].
func Verify(proposal jcs.Value, options Options) (*Verified, error) {
	var start time.Time
	if options.Clock != nil {
		start = options.Clock()
	}
	if err := checkLimits(proposal); err != nil {
		return nil, err
	}
	if err := schema()(proposal); err != nil {
		return nil, block(SchemaInvalid, "the proposal is malformed: %v", err)
	}
	trusted := map[string]bool{} // by provenance id
	for source := range proposal.Get("provenance").Elements() {
		id := source.Get("id").TextOrEmpty()
		if _, repeated := trusted[id]; repeated {
			return nil, block(DuplicateID, "two provenance entries have the id %.80q", id)
		}
		trusted[id] = options.UnsafeTrustDeclared && source.Get("trust").TextOrEmpty() == "trusted"
	}
	tool := proposal.Get("action").Get("tool").TextOrEmpty()
	if options.Tool != "" && options.Tool != tool {
		return nil, block(ToolBindingMismatch, "the proposal is for the tool %.80q, not %.80q", tool, options.Tool)
	}

	declared := proposal.Get("impact").TextOrEmpty()
	rated := options.Policy.impactOf(tool)
	impact := cmp.Or(rated, options.Impact, declared)
	if isHigh(options.Impact) && !isHigh(impact) {
		impact = options.Impact
	}
	if !options.UnsafeSkipEvidence {
		// The caller's rating adds to what PIC requires, and never takes from it.
		if err := options.Policy.checkHasEvidence(proposal, cmp.Or(rated, declared), options.Impact); err != nil {
			return nil, err
		}
		if err := options.checkEvidence(proposal, trusted); err != nil {
			return nil, err
		}
	}
	// Upstream looks only at the declared impact, so there an agent can pass a payment off as a read.
	if (isHigh(declared) || isHigh(impact)) && !citesTrusted(proposal, trusted) {
		return nil, block(VerifierFailed,
			"a high-impact call needs a claim that cites provenance which a trusted signature vouches for")
	}
	if options.Clock != nil && options.Clock().Sub(start) > maxDuration {
		return nil, block(LimitExceeded, "verification took longer than the limit of %v", maxDuration)
	}
	return &Verified{proposal: proposal, impact: impact}, nil
}

var highImpacts = []string{"money", "privacy", "irreversible"}

func isHigh(impact string) bool { return slices.Contains(highImpacts, impact) }

func citesTrusted(proposal jcs.Value, trusted map[string]bool) bool {
	for claim := range proposal.Get("claims").Elements() {
		for id := range claim.Get("evidence").Elements() {
			if trusted[id.TextOrEmpty()] {
				return true
			}
		}
	}
	return false
}
