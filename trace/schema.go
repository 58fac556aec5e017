package trace

import (
	"errors"
	"io"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	. "github.com/tallystick-project/tallystick/internal/shape" //nolint:staticcheck // this file is a schema, and reads best in the schema's words
	"github.com/tallystick-project/tallystick/jcs"
)

// schema is the whole record schema, with the rules that span members.
var schema = sync.OnceValue(func() Rule {
	const clock = `T(\d+H(\d+M)?(\d+S)?|\d+M(\d+S)?|\d+S)`
	var (
		text, name = String(), NonEmpty()
		digest     = Matching("a sha256 or sha384 digest", isDigest)
		uri        = pattern("an absolute URI", `^([\w.~:/?#\[\]@!$&'()*+,;=-]|%[[:xdigit:]]{2})+$`).And(Matching("an absolute URI", isAbsolute))
		duration   = pattern("an ISO 8601 duration", `^P(\d+W|(\d+Y(\d+M)?(\d+D)?|\d+M(\d+D)?|\d+D)(`+clock+`)?|`+clock+`)$`)
		subject    = pattern("a SPIFFE id or a DID", `^(spiffe://[^/]+/.+|did:[a-z0-9]+:.+)$`).And(pattern("one line", `^[^\n\r\x{2028}\x{2029}]*$`))
		timestamp  = Integer(1_700_000_000, jcs.MaxInteger)
		depth      = OneOf("surface", "builder", "transitive")
		platform   = OneOf(softwareOnly, "intel-tdx", "amd-sev-snp", "azure-cvm-sev-snp", "nvidia-h100", "nvidia-blackwell",
			"aws-nitro", "arm-cca", "google-confidential-space", "tpm2")
	)
	reExecution := Object(
		Members{"outcome": OneOf("reproduced", "diverged", "not-attempted")},
		Members{"observed_digest": digest, "reason": name, "verifier_code_identity": digest},
	).And(If("outcome", "diverged", Has("observed_digest")), If("outcome", "not-attempted", Has("reason")))
	layer := Object(
		Members{"outcome": OneOf("established", "not-established")},
		Members{"reason": OneOf("layer-not-measured", "measured-not-appraised", "evidence-spans-multiple-boots")},
	).And(If("outcome", "not-established", Has("reason")), If("outcome", "established", lacks("reason")))
	appraisal := Object(
		Members{"status": OneOf("affirming", "warning", "contraindicated", "none"), "verifier": uri},
		Members{
			"policy_ref": uri, "timestamp": Integer(-jcs.MaxInteger, jcs.MaxInteger), "provenance_depth_verified": depth,
			"method": OneOf("re-execution"), "re_execution": reExecution,
			"platform_measurement": Object(Members{"measurement": digest, "layers": Map(layer)}, nil),
		},
	).And(If("status", "none", lacks("platform_measurement")), func(v jcs.Value) error {
		if v.Get("method").IsZero() != v.Get("re_execution").IsZero() {
			return errors.New("must have both method and re_execution, or neither")
		}
		return nil
	})
	jwk := Map(withoutFractions).And(Has("kty"), lacks("d", "p", "q", "dp", "dq", "qi", "oth", "k"), func(v jcs.Value) error {
		for _, member := range []string{"kty", "crv", "x", "y", "n", "e", "kid"} {
			if kind := v.Get(member).Kind(); kind != jcs.KindString && kind != jcs.KindAbsent {
				return errors.New("must have a string as " + member)
			}
		}
		return nil
	}, If("kty", "OKP", Has("crv", "x")), If("kty", "EC", Has("crv", "x", "y")), If("kty", "RSA", Has("n", "e")))

	return Object(Members{
		"eat_profile": OneOf(profile), "iat": timestamp, "subject": subject, "data_class": text,
		"model":   Object(Members{"provider": text, "model_id": text}, Members{"version": text, "weights_digest": digest, "aibom_uri": uri}),
		"runtime": Object(Members{"platform": platform, "measurement": digest}, Members{"nonce": text, "rim_uri": uri, "firmware_version": text}),
		"policy": Object(Members{"bundle_hash": digest, "enforcement_mode": OneOf("enforce", "advisory", "silent", "declared")},
			Members{"version": text, "policy_uri": uri}),
		"build_provenance": Object(Members{"slsa_level": Integer(0, 3), "digest": digest}, Members{"builder": text, "provenance_uri": uri, "provenance_depth": depth}),
		"appraisal":        appraisal,
		"cnf":              Object(Members{"jwk": jwk}, nil),
	}, Members{
		"signature": text, "transparency": uri,
		"tool_transcript": Object(Members{"hash": digest}, Members{"call_count": Integer(0, jcs.MaxInteger), "transcript_uri": uri}),
		"delegation":      Object(Members{"parent_record_hash": digest, "credential_id": name}, nil),
		"origin": Object(Members{"kind": OneOf("self", "third-party-control-plane", "log-import"), "producer": name},
			Members{"source_event_id": name, "ingested_at": timestamp}),
		"references": Array(Object(Members{"rel": name, "id": name, "resolver": name}, Members{"digest": digest, "retention": duration})),
		"reproducibility": Object(Members{
			"function": name, "code_identity": digest, "transcript_digest": digest,
			"input_closure": Array(Object(Members{"id": name, "digest": digest, "resolver": name}, nil)),
		}, Members{"code_resolver": name}),
	}).And(importsAreSoftwareOnly, measurementFitsRuntime(regexp.MustCompile(`^pcr:(1?\d|2[0-3])$`)))
})

func importsAreSoftwareOnly(record jcs.Value) error {
	if kind := record.Get("origin").Get("kind").TextOrEmpty(); kind != "" && kind != "self" && record.Get("runtime").Get("platform").TextOrEmpty() != softwareOnly {
		return errors.New("a record of others' evidence must be software-only")
	}
	return nil
}

func measurementFitsRuntime(pcr *regexp.Regexp) Rule {
	return func(record jcs.Value) error {
		measured, runtime := record.Get("appraisal").Get("platform_measurement"), record.Get("runtime")
		if measured.IsZero() {
			return nil
		}
		if !measured.Get("measurement").Equal(runtime.Get("measurement")) || measured.Get("layers").Equal(jcs.Object()) {
			return errors.New("appraisal.platform_measurement must have the runtime's measurement, and at least one layer")
		}
		tpm := runtime.Get("platform").TextOrEmpty() == "tpm2"
		for layer := range measured.Get("layers").Members() {
			if tpm && !pcr.MatchString(layer) {
				return errors.New("on tpm2, layers must be named pcr:0 to pcr:23")
			}
		}
		return nil
	}
}

func pattern(want, expression string) Rule {
	return Matching(want, regexp.MustCompile(expression).MatchString)
}

func lacks(names ...string) Rule {
	return func(v jcs.Value) error {
		for _, name := range names {
			if !v.Get(name).IsZero() {
				return errors.New("must not have " + name)
			}
		}
		return nil
	}
}

// withoutFractions reads tokens, because descending would pass over a value once for each level that it is in.
func withoutFractions(v jcs.Value) error {
	if v.Kind() == jcs.KindString {
		return nil
	}
	for decoder := jsontext.NewDecoder(strings.NewReader(v.String())); ; {
		token, err := decoder.ReadToken()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case token.Kind() == '0' && strings.ContainsAny(token.String(), ".e"): // a canonical safe integer has neither
			return errors.New("must hold only whole numbers")
		}
	}
}

func isAbsolute(uri string) bool {
	parsed, err := url.Parse(uri)
	return err == nil && parsed.IsAbs()
}
