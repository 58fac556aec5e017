// Package executable identifies the running program, for TRACE records.
package executable

import (
	"crypto/sha256"
	"io"
	"os"
	"runtime"
	"sync"

	"github.com/tallystick-project/tallystick/jcs"
)

// Digest returns the hash of the running program's file, which it reads once.
var Digest = sync.OnceValues(func() (jcs.Digest, error) {
	path := "/proc/self/exe" // still the running file after an upgrade has replaced it
	if runtime.GOOS != "linux" {
		var err error
		if path, err = os.Executable(); err != nil {
			return jcs.Digest{}, err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return jcs.Digest{}, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return jcs.Digest(hash.Sum(nil)), err
})
