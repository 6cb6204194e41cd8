package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"
)

// outputFile is a file that a flag asks for. What it held is lost only when
// something takes its place, so a command that cannot start does no harm.
type outputFile struct {
	flag, path string

	file   *os.File
	info   fs.FileInfo
	buffer *bufio.Writer
	// created says that there was no such file, and replaced that it has been emptied.
	created, replaced bool
}

func addPcapFlag(cmd *cobra.Command) *outputFile {
	return addOutputFlag(cmd, "pcap", "write every frame, as it leaves its sender, to `FILE`")
}

func addTimelineFlag(cmd *cobra.Command) *outputFile {
	return addOutputFlag(cmd, "timeline", "write a trace that Perfetto opens to `FILE`")
}

func addOutputFlag(cmd *cobra.Command, flag, usage string) *outputFile {
	out := &outputFile{flag: flag}
	cmd.Flags().StringVar(&out.path, flag, "", usage)
	return out
}

// waveFile is written by the model, and checked and held like the others.
func waveFile(path string) *outputFile { return &outputFile{flag: "wave", path: path} }

// outputs are the files of one command.
type outputs []*outputFile

// sourceSuffix catches "--pcap *.yaml", and a flag whose value was left out.
var sourceSuffix = regexp.MustCompile(`\.(ya?ml|s?vh?|f)$`)

// open refuses a file that is an input, another of the outputs, or another process's output.
func (all outputs) open(inputs ...string) error {
	uses := map[string]fs.FileInfo{}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil {
			uses["an input ("+input+")"] = info
		}
	}
	for _, o := range all {
		if o.path == "" {
			continue
		}
		if info, err := os.Stat(o.path); err == nil && info.Mode().IsRegular() {
			for use, other := range uses {
				if os.SameFile(info, other) {
					return fmt.Errorf("--%s: %s is also %s; name another file", o.flag, o.path, use)
				}
			}
			if sourceSuffix.MatchString(o.path) {
				return fmt.Errorf("--%s would overwrite %s, which looks like an input; name another file", o.flag, o.path)
			}
		}
		if err := o.open(); err != nil {
			return fmt.Errorf("--%s: %w", o.flag, err)
		}
		uses["the file of --"+o.flag] = o.info
	}
	return nil
}

func (o *outputFile) open() error {
	_, missing := os.Lstat(o.path)
	file, err := os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// A file system without locks is no reason to refuse.
	if o.info, err = file.Stat(); err == nil && o.info.Mode().IsRegular() &&
		errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		err = fmt.Errorf("another process is writing %s", o.path)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	o.file, o.created, o.buffer = file, missing != nil, bufio.NewWriter(replacer{o})
	return nil
}

// writer returns nil if the flag was not given.
func (o *outputFile) writer() io.Writer {
	if o.file == nil {
		return nil
	}
	return o.buffer
}

// A replacer empties the file before its first write.
type replacer struct{ *outputFile }

func (r replacer) Write(p []byte) (int, error) {
	if !r.replaced && r.info.Mode().IsRegular() {
		_, err := r.file.Seek(0, io.SeekStart)
		if err = cmp.Or(err, r.file.Truncate(0)); err != nil {
			return 0, err
		}
	}
	r.replaced = true
	return r.file.Write(p)
}

// draft writes what the file is to hold if the process is killed. A pipe cannot take that back, and gets none.
func (o *outputFile) draft(write func(io.Writer) error) error {
	if o.file == nil || !o.info.Mode().IsRegular() {
		return nil
	}
	err := cmp.Or(write(o.buffer), o.buffer.Flush())
	if o.replaced = false; err != nil {
		return fmt.Errorf("--%s: %w", o.flag, err)
	}
	return nil
}

// abandon drops what has not reached the files yet, such as a pcap's header.
func (all outputs) abandon() {
	for _, o := range all {
		if o.file != nil {
			o.buffer.Reset(io.Discard)
		}
	}
}

// closeInto finishes the files. Defer it with the command's named error, which a failed write
// then replaces: a lost file must be told of even when that error is only an exit status.
func (all outputs) closeInto(result *error) {
	for _, o := range all {
		if o.file == nil {
			continue
		}
		err := o.buffer.Flush()
		if info, gone := os.Stat(o.path); o.created && gone == nil && info.Size() == 0 {
			_ = os.Remove(o.path) // Only tidiness is at stake.
		}
		if err = cmp.Or(err, o.file.Close()); err != nil && (*result == nil || errors.As(*result, new(exitStatus))) {
			*result = fmt.Errorf("--%s: %w", o.flag, err)
		}
	}
}

// checkedOutput is standard output. A failed write ends the command, as nobody would see its result.
type checkedOutput struct {
	to   io.Writer
	stop func()
	err  error
}

func (c *checkedOutput) Write(p []byte) (n int, err error) {
	if c.err == nil {
		if n, c.err = c.to.Write(p); c.err != nil {
			c.stop()
		}
	}
	return n, c.err
}
