package pic_test

import (
	"testing"

	"github.com/tallystick-project/tallystick/pic"
)

// FuzzKeyring checks that no keyring without the signer's key lets a payment through.
func FuzzKeyring(f *testing.F) {
	d := newDraft(f)
	const other = "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29"
	f.Add(`{"k":"` + other + `","revoked_keys":["j"]}`)
	f.Add(`{"trusted_keys":{"k":{"public_key":"0x` + other + `","expires_at":"2030-01-01 00:00+0100"}}}`)
	f.Fuzz(func(t *testing.T, file string) {
		options := d.Options
		options.Keyring, _ = pic.ParseKeyring([]byte(file))
		if _, err := pic.Verify(d.proposal, options); codeOf(t, err) != pic.EvidenceFailed {
			t.Fatalf("got %v with %s", err, file)
		}
	})
}
