package merklelog

import (
	"errors"
	"math/bits"

	"golang.org/x/mod/sumdb/tlog"
)

// A Frontier is the right edge of a Merkle tree, which is all it takes to extend
// the tree and compute its root. The zero value is the empty tree, and a copy is independent.
type Frontier struct {
	size int64
	// If bit n of size is set, edge[n] is the hash of the last complete subtree of 2^n leaves.
	edge [63]tlog.Hash
}

// LoadFrontier reads the edge of a tree of this size from its stored hashes.
func LoadFrontier(size int64, stored tlog.HashReader) (Frontier, error) {
	f := Frontier{size: size}
	var levels []int
	var indexes []int64
	for level := bits.Len64(uint64(max(size, 0))) - 1; level >= 0; level-- {
		if size>>level&1 == 1 {
			levels = append(levels, level)
			indexes = append(indexes, tlog.StoredHashIndex(level, size>>level-1))
		}
	}
	hashes, err := stored.ReadHashes(indexes)
	if err != nil {
		return Frontier{}, err
	}
	if size < 0 || len(hashes) != len(indexes) {
		return Frontier{}, errors.New("the stored hashes do not fit the tree's size")
	}
	for i, level := range levels {
		f.edge[level] = hashes[i]
	}
	return f, nil
}

// FrontierBefore returns the edge of the tree of the leaves before index, which is the part of that
// leaf's proof that lies to its left. It is as trustworthy as the proof. ok is false if the proof is too short.
func FrontierBefore(index int64, proof tlog.RecordProof) (f Frontier, ok bool) {
	f.size = index
	// The path has a left sibling for each bit that is set in index. The others are right
	// siblings, which stand at the lowest bits that are clear, as far as the tree reaches.
	rightSiblings := len(proof) - bits.OnesCount64(uint64(index))
	if rightSiblings < 0 {
		return Frontier{}, false
	}
	for level := 0; index>>level != 0; level++ {
		if index>>level&1 == 1 {
			f.edge[level] = proof[0]
			proof = proof[1:]
		} else if rightSiblings > 0 {
			rightSiblings--
			proof = proof[1:]
		}
	}
	return f, true
}

// Size returns the number of leaves.
func (f *Frontier) Size() int64 { return f.size }

// Append adds a leaf, and returns the hashes to store for it, as [tlog.StoredHashes] does.
func (f *Frontier) Append(leaf tlog.Hash) []tlog.Hash {
	completed := bits.TrailingZeros64(uint64(f.size + 1))
	stored := append(make([]tlog.Hash, 0, completed+1), leaf)
	for level := range completed {
		stored = append(stored, tlog.NodeHash(f.edge[level], stored[level]))
	}
	f.edge[completed] = stored[completed]
	f.size++
	return stored
}

// Root returns the RFC 6962 tree hash.
func (f *Frontier) Root() tlog.Hash {
	edge := tlog.HashReaderFunc(func(indexes []int64) ([]tlog.Hash, error) {
		hashes := make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			level, _ := tlog.SplitStoredHashIndex(index)
			hashes[i] = f.edge[level]
		}
		return hashes, nil
	})
	root, _ := tlog.TreeHash(f.size, edge) // this reader cannot fail
	return root
}
