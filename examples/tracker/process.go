package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// A process is an instance as seen from outside. Each is a copy of this program, so that its CPU time is the
// service's alone and it has at most Redis in common with the other.
type process struct {
	url   string
	cmd   *exec.Cmd
	input io.Closer
}

func startProcess(settings instanceSettings) (*process, error) {
	self, selfErr := os.Executable()
	encoded, err := json.Marshal(settings)
	if err := errors.Join(selfErr, err); err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), instanceVariable+"="+string(encoded)), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, input: in}
	if _, err := fmt.Fscanln(out, &p.url); err != nil {
		p.kill()
		return nil, fmt.Errorf("an instance did not start: %w", err)
	}
	return p, nil
}

func (p *process) stop() (cpu time.Duration, _ error) {
	p.input.Close()
	if err := p.cmd.Wait(); err != nil {
		return 0, fmt.Errorf("an instance: %w", err)
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime(), nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}
