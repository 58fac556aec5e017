package gate

import (
	"os"
)

type sealer struct{ binary *os.File }

func newSealer(string) (*sealer, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	binary, err := os.Open(path)
	return &sealer{binary}, err
}

func (g *Gate) sealRegularly() {}

func (g *Gate) sealAtExit() error { return nil }
