package trace

import (
	"crypto/sha512"
	"encoding/hex"
	"strings"

	"github.com/tallystick-project/tallystick/jcs"
)

const authorizedIntent = "authorized-intent"

// A Citation is a record's claim to have run an authorized call. A digest that the record does not give is empty.
type Citation struct {
	AuthorizationID string
	BridgeDigest    string // of the whole artifact; see [Matches]
	ToolCallDigest  string
}

// Citations returns the calls that the record cites. If a tool transcript is
// given, it must be the one that the record hashed; and if it has the shape that
// [Sign] writes, its count is checked and its calls are cited too.
func (r *Record) Citations(toolTranscript jcs.Value) ([]Citation, error) {
	var citations []Citation
	for reference := range r.value.Get("references").Elements() {
		var rel, id, digest jcs.Value
		if reference.Fields([]string{"rel", "id", "digest"}, &rel, &id, &digest); rel.TextOrEmpty() == authorizedIntent {
			citations = append(citations, Citation{AuthorizationID: id.TextOrEmpty(), BridgeDigest: digest.TextOrEmpty()})
		}
	}

	block := r.value.Get("tool_transcript")
	if toolTranscript.IsZero() || block.IsZero() && toolTranscript.Kind() == jcs.KindNull {
		return citations, nil
	}
	if err := toolTranscript.Check(); err != nil {
		return nil, refuse(Malformed, "tool_transcript has no canonical form: %v", err)
	}
	if !Matches(block.Get("hash").TextOrEmpty(), toolTranscript) {
		return nil, refuse(TranscriptMismatch, "tool_transcript is not the one that the record hashed")
	}
	listed, ours := listedCalls(toolTranscript)
	if count, given := block.Get("call_count").Int(); ours && given && count != int64(len(listed)) {
		return nil, refuse(TranscriptMismatch, "the record counts %d calls, and its transcript lists %d", count, len(listed))
	}
	return merge(citations, listed)
}

// merge gives each listed call's digest to the reference that has its id, in whatever order they stand.
func merge(citations, listed []Citation) ([]Citation, error) {
	awaiting := make(map[string]int, len(citations))
	for i, citation := range citations {
		awaiting[citation.AuthorizationID] = i
	}
	for i, call := range listed {
		if _, ok := jcs.ParseDigest(call.ToolCallDigest); !ok || call.AuthorizationID == "" {
			return nil, refuse(Malformed, "tool_transcript.%d must have an authorization_id, and a sha256 digest as tool_call_digest", i)
		}
		if at, ok := awaiting[call.AuthorizationID]; ok {
			citations[at].ToolCallDigest = call.ToolCallDigest
			delete(awaiting, call.AuthorizationID)
		} else {
			citations = append(citations, call)
		}
	}
	return citations, nil
}

func listedCalls(toolTranscript jcs.Value) (calls []Citation, ours bool) {
	for entry := range toolTranscript.Elements() {
		var id, digest jcs.Value
		if _, closed := entry.Fields([]string{"authorization_id", "tool_call_digest"}, &id, &digest); !closed || id.IsZero() || digest.IsZero() {
			return nil, false
		}
		calls = append(calls, Citation{AuthorizationID: id.TextOrEmpty(), ToolCallDigest: digest.TextOrEmpty()})
	}
	return calls, toolTranscript.Kind() == jcs.KindArray
}

// Matches reports whether a TRACE digest, sha256 or sha384, is that of v.
func Matches(digest string, v jcs.Value) bool {
	if digits, ok := strings.CutPrefix(digest, "sha384:"); ok {
		sum := sha512.Sum384(v.AppendTo(nil))
		return digits == hex.EncodeToString(sum[:])
	}
	parsed, ok := jcs.ParseDigest(digest)
	return ok && parsed == v.Digest()
}

func isDigest(s string) bool {
	if digits, ok := strings.CutPrefix(s, "sha384:"); ok {
		return len(digits) == 2*sha512.Size384 && strings.Trim(digits, "0123456789abcdef") == ""
	}
	_, ok := jcs.ParseDigest(s)
	return ok
}
