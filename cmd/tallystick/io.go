package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tallystick-project/tallystick/evidence"
	"github.com/tallystick-project/tallystick/internal/display"
	"github.com/tallystick-project/tallystick/internal/textfile"
	"github.com/tallystick-project/tallystick/jcs"
)

// readInput returns a text file's content; "-" is standard input.
func (a *app) readInput(path string) ([]byte, error) {
	if path != "-" {
		return textfile.Read(path)
	}
	if a.stdinIsTerminal() {
		a.printHint("reading standard input; end it with Ctrl-D (Ctrl-Z on Windows)")
	}
	return textfile.ReadAll(a.stdin, textfile.MaxSize)
}

func (a *app) stdinIsTerminal() bool {
	file, ok := a.stdin.(io.Writer)
	return ok && display.IsTerminal(file)
}

// readJSON returns the one JSON value in a file. An error names the file and the line.
func (a *app) readJSON(path string, rule jcs.Numbers) (jcs.Value, error) {
	data, err := a.readInput(path)
	if err != nil {
		return jcs.Value{}, err
	}
	value, err := rule.Parse(data)
	if refusal, ok := errors.AsType[*jcs.Error](err); ok {
		err = fmt.Errorf("%s:%d: %w", inputName(path), refusal.Line(data), err)
	}
	return value, err
}

// fileOrStdin returns a command's optional file argument, or "-" if it has none.
func fileOrStdin(args []string) string {
	if len(args) == 0 {
		return "-"
	}
	return args[0]
}

// inputName is how messages name a file argument.
func inputName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

// printJSON writes one line of --format json.
func printJSON[T any](w io.Writer, value T) error {
	line, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = w.Write(append(display.JSON(line), '\n'))
	return err
}

// printEvidence writes an object of evidence as one line.
func printEvidence(w io.Writer, o evidence.Object) error {
	_, err := w.Write(append(display.JSON(o.AppendJSON(nil)), '\n'))
	return err
}

// source returns a file of evidence; "-" is standard input.
func (a *app) source(path string) evidence.Source {
	if path == "-" {
		return evidence.Source{Name: inputName(path), Reader: a.stdin}
	}
	return evidence.Source{Name: path, Reader: &lazyFile{path: path}}
}

// A lazyFile is open only while it is read, so that any number of files can be verified together.
type lazyFile struct {
	path string
	file *os.File
}

func (f *lazyFile) Read(p []byte) (int, error) {
	if f.file == nil {
		file, err := os.Open(f.path)
		if err != nil {
			return 0, err
		}
		f.file = file
	}
	n, err := f.file.Read(p)
	if err != nil {
		f.file.Close()
	}
	return n, err
}
