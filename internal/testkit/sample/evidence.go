package sample

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/bridge"
	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/merklelog"
	"github.com/tallystick-project/tallystick/internal/testkit"
	"github.com/tallystick-project/tallystick/jcs"
)

// Time is when sample calls are authorized. They expire five minutes later, which is long past.
const Time = 1_790_000_000

// JSON parses text that must have a canonical form.
func JSON(t testing.TB, text string) jcs.Value {
	t.Helper()
	v, err := jcs.Parse([]byte(text))
	testkit.Check(t, err)
	return v
}

// Call returns an authorized call of the tool "pay", with a transcript.
func (p Parties) Call(t testing.TB, id string, decision bridge.Decision, arguments jcs.Value) evidence.Object {
	call, err := evidence.NewCall(
		jcs.Object(jcs.M("impact", jcs.String("money")), jcs.M("intent", jcs.String("Settle invoice "+id))),
		jcs.Object(jcs.M("name", jcs.String("pay")), jcs.M("arguments", arguments)))
	testkit.Check(t, err)
	call, err = call.Authorize(p.Authorizer, bridge.Terms{ID: id, Decision: decision, AuthorizedAt: Time, ExpiresAt: Time + 300, TranscriptRequired: true})
	testkit.Check(t, err)
	return call
}

// Observation returns the observer's word on a call, a second after it was authorized.
func (p Parties) Observation(t testing.TB, id string, seen jcs.Value) evidence.Object {
	observation, err := evidence.Observe(p.Observer, id, seen, Time+1)
	testkit.Check(t, err)
	return observation
}

// Varied returns the nth of a series of distinct calls, and an observation whose
// "debited" is the call's "amount". Together they take about 2 KB.
func (p Parties) Varied(t testing.TB, n int) (call, observation evidence.Object) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	words := strings.Fields("quarterly hosting réglé invoice 請求書 for the \\\"north\\\" region, net 30\\n")
	var memo []string
	for range 5 + random.IntN(15) {
		memo = append(memo, words[random.IntN(len(words))])
	}
	id, amount := fmt.Sprintf("%08x-%016x", n, random.Uint64()), float64(random.IntN(1e6))/100
	call = p.Call(t, id, bridge.Allow, JSON(t, fmt.Sprintf(`{"amount":%v,"to":"acct-%d","memo":"%s","lines":[{"sku":"%x","count":%d}],"urgent":%t}`,
		amount, random.IntN(1e9), strings.Join(memo, " "), random.Uint64(), random.IntN(99), random.IntN(2) == 0)))
	return call, p.Observation(t, id, JSON(t, fmt.Sprintf(`{"debited":%v,"receipt":"%x"}`, amount, random.Uint64())))
}

// Joined returns a call with its observation in the same object.
func Joined(call, observation evidence.Object) evidence.Object {
	call.Successor, call.After = observation.Successor, observation.After
	return call
}

// Lines returns objects as JSON Lines.
func Lines(objects ...evidence.Object) []byte {
	var lines []byte
	for _, o := range objects {
		lines = append(o.AppendJSON(lines), '\n')
	}
	return lines
}

// A Log builds an export without a database.
type Log struct {
	Format1 bool
	tree    merklelog.Frontier
}

// Entry returns o as the next entry, logged two seconds after the sample calls were authorized.
func (l *Log) Entry(o evidence.Object) evidence.Object {
	log := &evidence.Log{}
	if !l.Format1 {
		log, _ = o.NewLog()
		log.Order = Time + 2
	}
	log.Index = l.tree.Size()
	log.Time = Time + 2
	log.Dispatched = o.Call().Decision == bridge.Allow
	o.Log = log
	leaf := o.Leaf()
	if !l.Format1 {
		log.Leaf = leaf
	}
	l.tree.Append(leaf)
	return o
}

// Checkpoint returns the object that ends the export.
func (l *Log) Checkpoint(t testing.TB, p Parties) evidence.Object {
	signed, err := merklelog.Checkpoint{Origin: "example.com/log", Size: l.tree.Size(), Root: l.tree.Root()}.Sign(p.Executor)
	testkit.Check(t, err)
	return evidence.Object{Checkpoint: signed}
}

// Hashes are a tree's stored hashes, in memory.
type Hashes []tlog.Hash

// ReadHashes is that of a [tlog.HashReader].
func (h Hashes) ReadHashes(indexes []int64) (found []tlog.Hash, _ error) {
	for _, i := range indexes {
		found = append(found, h[i])
	}
	return found, nil
}
