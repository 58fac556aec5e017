package policy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"unicode"

	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/policy"
)

func TestTimeZones(t *testing.T) {
	wantTrue(t, policy.Call{},
		`timestamp("2027-07-01T12:00:00Z").getHours("Local") == 12`,
		`timestamp("2027-07-01T12:00:00+02:00").getHours() == 10`,
		`timestamp("2027-07-01T12:00:00Z").getHours("Europe/Paris") == 14`,
		`timestamp("2027-01-01T12:00:00Z").getHours("Europe/Paris") == 13`,
		`timestamp("2027-01-01T00:00:00Z").getFullYear("US/Pacific") == 2026`,
		`timestamp("2027-01-01T00:00:00Z").getMinutes("-03:30") == 30`,
		`string(timestamp("2027-01-01T00:00:00+01:00") + duration("4344h")) == "2027-07-01T00:00:00+01:00"`,
	)
	for _, zone := range []string{"Mars/Olympus", "europe/paris", "Europe", "localtime", "../UTC"} {
		_, err := evalCall(t, `timestamp(0).getHours("`+zone+`") == 0`, policy.Call{})
		wantError(t, err, "unknown time zone")
	}
}

// TestTimeZonesOnAnotherHost runs TestTimeZones in a new process, because Go reads TZ and ZONEINFO only once.
func TestTimeZonesOnAnotherHost(t *testing.T) {
	// The smallest zone file: a header with one type and one byte of names, and that type, nine hours east.
	zone := make([]byte, 44, 51)
	copy(zone, "TZif")
	zone[39] = 1
	zone[43] = 1
	zone = append(zone, 0, 0, 0x7e, 0x90, 0, 0, 0)
	dir := t.TempDir()
	for _, name := range []string{"Europe/Paris", "Mars/Olympus"} {
		path := filepath.Join(dir, name)
		testkit.Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Check(t, os.WriteFile(path, zone, 0o600))
	}
	command := exec.Command(os.Args[0], "-test.run=^TestTimeZones$")
	command.Env = append(os.Environ(), "TZ=Europe/Berlin", "ZONEINFO="+dir)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

func TestMapsIterateInOrder(t *testing.T) {
	call := sentCall(t, `{"b":1,"c":2,"a":3}`)
	for range 20 {
		wantTrue(t, call,
			`args.map(k, k) == ["a", "b", "c"]`,
			`{"b": 1, "c": 2, "a": 3}.map(k, k) == ["a", "b", "c"]`,
			`{"a": 1, 10: 1, 9: 1, true: 1, 1u: 1, false: 1}.filter(k, true) == [false, true, 9, 10, 1u, "a"]`,
			`[1].map(x, {"k": {"z": x, "y": x}})[0].k.map(k, k) == ["y", "z"]`,
			`(true ? {"z": 1, "y": 1} : {}).map(k, k) == ["y", "z"]`,
		)
	}
}

func TestMapsAreComparedInOrder(t *testing.T) {
	p := parse(t, `rules: [{tool: t, when: 'args == {"force": true, "a": 1}', decision: deny}]`)
	call := sentCall(t, `{"Force":true,"a":2}`)
	for range 50 {
		if rule, err := p.Match(call); err != nil || rule != p.Default() {
			t.Fatalf("got %v, %v", rule, err)
		}
	}
}

// TestLanguageData fails when data that answers rest on has changed, which needs a new policy.Language.
func TestLanguageData(t *testing.T) {
	if unicode.Version != "15.0.0" {
		t.Errorf("lower(), matches() and the comparison of names now follow Unicode %s", unicode.Version)
	}
	const zonesDigest = "8f55634d05f8bca1f7bc7c69c5933428c69357e0bdf565e5ba224e3f88ff12e8"
	if got := jcs.Sum(testkit.ReadFile(t, "zoneinfo.zip")).Hex(); got != zonesDigest {
		t.Errorf("the time zones now have the digest %s", got)
	}
}
