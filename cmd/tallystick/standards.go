package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

func (a *app) standardCommands() []*cobra.Command {
	return []*cobra.Command{
		parentCommand("pic", "Verify PIC/1.0 action proposals", a.picVerifyCommand()),
		parentCommand("trace", "Sign and verify TRACE v0.2 records", a.traceSignCommand(), a.traceVerifyCommand()),
	}
}

// eachFrame streams the objects in a file of any length; "-" is standard input.
func (a *app) eachFrame(path string, visit func(jcs.Frame) error) error {
	source := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	for stream := jcs.NewStream(textfile.NewReader(source)); ; {
		frame, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(frame); err != nil {
			return err
		}
	}
}
