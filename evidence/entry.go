package evidence

import (
	"maps"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tallystick-project/tallystick/jcs"
)

// A Log is an entry's place in a ledger. It is only a claim until a checkpoint proves it.
type Log struct {
	Index      int64
	Time       int64 // when it was logged, in Unix seconds
	Dispatched bool  // the call was handed to its tool
	// Withheld has the digests of members that were left out.
	Withheld map[string]jcs.Digest
	// Proof is not nil in an extract, where it leads from this entry to the checkpoint.
	Proof tlog.RecordProof
}

// Only content may be withheld. The signed artifacts stay, so that a replay cannot hide.
var withholdable = []string{"after", "declaration", "tool_call", "transcript"}

// Withhold returns the entry without its arguments, declaration and observation, but with the same leaf.
func (o Object) Withhold() Object {
	if o.Log == nil {
		return o
	}
	log := *o.Log
	log.Withheld = map[string]jcs.Digest{}
	maps.Copy(log.Withheld, o.Log.Withheld)
	o.Log = &log
	for i, member := range o.members() {
		if name := memberNames[i]; !member.IsZero() && slices.Contains(withholdable, name) {
			log.Withheld[name] = member.Digest()
			*member = jcs.Value{}
		}
	}
	return o
}

func (o *Object) withholds(name string) bool {
	if o.Log == nil {
		return false
	}
	_, withheld := o.Log.Withheld[name]
	return withheld
}

// Leaf returns the entry's hash in the Merkle tree: the RFC 6962 leaf hash of the canonical
//
//	{"dispatched": …, "members": {name: digest, …}, "time": …}
//
// The index is left out, as the tree itself fixes it. The object must have a Log.
func (o Object) Leaf() tlog.Hash {
	members := make([]jcs.Member, 0, len(memberNames))
	for i, member := range o.members() {
		name := memberNames[i]
		if !member.IsZero() {
			members = append(members, jcs.M(name, member.Digest().Value()))
		} else if o.withholds(name) {
			members = append(members, jcs.M(name, o.Log.Withheld[name].Value()))
		}
	}
	leaf := jcs.Object(
		jcs.M("dispatched", jcs.Bool(o.Log.Dispatched)),
		jcs.M("members", jcs.Object(members...)),
		jcs.M("time", jcs.Int(o.Log.Time)))
	return tlog.RecordHash(leaf.AppendTo(nil))
}

func (l *Log) value() jcs.Value {
	members := []jcs.Member{
		jcs.M("dispatched", jcs.Bool(l.Dispatched)),
		jcs.M("index", jcs.Int(l.Index)),
		jcs.M("time", jcs.Int(l.Time)),
	}
	if len(l.Withheld) > 0 {
		var withheld []jcs.Member
		for name, digest := range l.Withheld {
			withheld = append(withheld, jcs.M(name, digest.Value()))
		}
		members = append(members, jcs.M("withheld", jcs.Object(withheld...)))
	}
	if l.Proof != nil {
		var proof []string
		for _, hash := range l.Proof {
			proof = append(proof, hash.String())
		}
		members = append(members, jcs.M("proof", jcs.Strings(proof)))
	}
	return jcs.Object(members...)
}

func parseLog(v jcs.Value) (*Log, error) {
	var index, time, dispatched, withheld, proof jcs.Value
	names := []string{"dispatched", "index", "time", "withheld", "proof"}
	if unknown, ok := v.Fields(names, &dispatched, &index, &time, &withheld, &proof); !ok {
		return nil, invalid(ObjectMalformed, "log has an unknown member %.80q", unknown)
	}
	var l Log
	var indexOK, timeOK, dispatchedOK bool
	l.Index, indexOK = index.Int()
	l.Time, timeOK = time.Int()
	l.Dispatched, dispatchedOK = dispatched.Bool()
	if !indexOK || !timeOK || !dispatchedOK || l.Index < 0 || l.Time < 0 {
		return nil, invalid(ObjectMalformed, "log must be an object with a non-negative whole index and time, and a Boolean dispatched")
	}

	wellFormed := withheld.IsZero() || withheld.Kind() == jcs.KindObject
	for name, written := range withheld.Members() {
		digest, ok := jcs.ParseDigest(written.TextOrEmpty())
		if l.Withheld == nil {
			l.Withheld = map[string]jcs.Digest{}
		}
		l.Withheld[name] = digest
		wellFormed = wellFormed && ok && slices.Contains(withholdable, name)
	}
	if !wellFormed {
		return nil, invalid(ObjectMalformed, "log.withheld must map some of %q to their digests", withholdable)
	}

	if !proof.IsZero() {
		l.Proof = tlog.RecordProof{}
		wellFormed = proof.Kind() == jcs.KindArray
	}
	for written := range proof.Elements() {
		hash, err := tlog.ParseHash(written.TextOrEmpty())
		l.Proof = append(l.Proof, hash)
		wellFormed = wellFormed && err == nil && hash.String() == written.TextOrEmpty()
	}
	if !wellFormed {
		return nil, invalid(ObjectMalformed, "log.proof must be an array of base64 hashes")
	}
	return &l, nil
}
