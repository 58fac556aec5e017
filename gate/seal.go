package gate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/executable"
	"github.com/tallystick-project/tallystick/jcs"
	"github.com/tallystick-project/tallystick/trace"
)

const (
	sealEvery        = 10 * time.Second
	oneShotSealEvery = time.Minute // sealing hashes the binary, which takes longer than a decision
	exitSealTimeout  = 10 * time.Second
)

// seal cites in TRACE records every dispatched call that none cites yet.
func (g *Gate) seal(ctx context.Context) error {
	executor := g.settings.keys().executor
	return g.ledger.Seal(ctx, func(policy jcs.Digest, calls []trace.Call) (record evidence.Object, err error) {
		run := trace.Run{PolicyHash: policy, Enforced: true, Model: g.config.Model, Calls: calls}
		if run.BinaryDigest, err = executable.Digest(); err != nil {
			return record, err
		}
		run.IssuedAt = time.Now().Unix()
		record.Trace, record.ToolTranscript, err = trace.Sign(executor, run)
		return record, err
	})
}

// sealRegularly starts with whatever a crash has left unsealed.
func (g *Gate) sealRegularly() {
	for g.life.Err() == nil {
		if err := g.seal(g.life); err != nil && g.life.Err() == nil {
			g.log.Warn("calls not sealed; will try again", "error", err)
		}
		select {
		case <-time.After(sealEvery):
		case <-g.life.Done():
		}
	}
}

func (g *Gate) sealAtExit() error {
	if g.config.OneShot && !g.takeTurnToSeal() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), exitSealTimeout)
	defer cancel()
	if err := g.seal(ctx); err != nil {
		return fmt.Errorf("the last calls are logged, but left for the next gate to seal: %w", err)
	}
	return nil
}

// takeTurnToSeal goes by the time of a file that one-shot gates share.
func (g *Gate) takeTurnToSeal() bool {
	marker, now := filepath.Join(string(g.dir), "sealed"), time.Now()
	if info, err := os.Stat(marker); err == nil && now.Sub(info.ModTime()).Abs() < oneShotSealEvery {
		return false
	}
	if err := errors.Join(os.WriteFile(marker, nil, 0o600), os.Chtimes(marker, now, now)); err != nil {
		g.log.Warn("sealing at every exit, which is slow", "error", err)
	}
	return true
}
