package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

type options struct {
	dsn           string
	throwaway     bool // dsn is of a server that this program has started
	workloads     []workload
	list, quick   bool
	markdown, svg string
	profiles      profiles
	command       string // that repeats the measurement
}

func parseFlags(args []string, help io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&o.dsn, "dsn", "",
		"PostgreSQL `URL`; only a temporary schema is touched, with up to 91 connections (default a throwaway server)")
	names := flags.String("workloads", "*", "`names` to run, separated by commas; * matches anything")
	contenders := flags.String("contenders", "*", "`names` to run, separated by commas; * matches anything")
	rounds := flags.Int("rounds", 0, "rounds of each workload (default the workload's own)")
	flags.BoolVar(&o.list, "list", false, "list the workloads and their contenders")
	flags.BoolVar(&o.quick, "quick", false, "run one tiny round, to see that all works")
	flags.StringVar(&o.markdown, "markdown", "", "write the tables to `file`")
	flags.StringVar(&o.svg, "svg", "", "write a chart to `file`")
	flags.StringVar(&o.profiles.cpu, "cpuprofile", "", "write a CPU profile, tagged by workload and contender, to `file`")
	flags.StringVar(&o.profiles.allocs, "memprofile", "", "write an allocation profile to `file`")
	flags.StringVar(&o.profiles.mutex, "mutexprofile", "", "write a mutex profile to `file`")
	flags.SetOutput(io.Discard) // main prints the error
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		flags.SetOutput(help)
		flags.Usage()
		return o, err
	case err != nil:
		return o, fmt.Errorf("%w (-h lists the flags)", err)
	case flags.NArg() > 0:
		return o, errors.New("only flags are accepted; workloads go after -workloads")
	case *rounds < 0:
		return o, fmt.Errorf("-rounds must be positive, not %d", *rounds)
	}
	// These are written last, and a typing error should not cost the whole run.
	for _, file := range []string{o.markdown, o.svg, o.profiles.allocs, o.profiles.mutex} {
		if _, err := os.Stat(filepath.Dir(file)); err != nil {
			return o, fmt.Errorf("cannot write %s: %w", file, err)
		}
	}

	o.command = "go run ./bench"
	flags.Visit(func(f *flag.Flag) {
		// Not -dsn, which may hold a password.
		if slices.Contains([]string{"workloads", "contenders", "rounds", "quick"}, f.Name) {
			o.command += fmt.Sprintf(" -%s='%s'", f.Name, f.Value)
		}
	})

	size := fullSize
	if o.quick {
		size = tinySize
	}
	if o.workloads, err = choose(allWorkloads(size), *names, *contenders); err != nil {
		return o, err
	}
	for i := range o.workloads {
		if *rounds > 0 {
			o.workloads[i].rounds = *rounds
		} else if o.quick {
			o.workloads[i].rounds = 1
		}
	}
	return o, nil
}

// choose keeps the workloads and contenders that the two flags name.
func choose(all []workload, names, contenders string) (chosen []workload, err error) {
	wantWorkload, wantContender := newFilter(names), newFilter(contenders)
	for _, w := range all {
		if !wantWorkload.matches(w.name) {
			continue
		}
		w.contenders = slices.DeleteFunc(slices.Clone(w.contenders), func(c contender) bool {
			return !wantContender.matches(c.name)
		})
		if len(w.contenders) > 0 {
			chosen = append(chosen, w)
		}
	}
	return chosen, errors.Join(wantWorkload.unmatched("-workloads"), wantContender.unmatched("-contenders"))
}

// A filter holds patterns, and whether each has matched.
type filter map[string]bool

func newFilter(list string) filter {
	f := filter{}
	for pattern := range strings.SplitSeq(list, ",") {
		f[strings.TrimSpace(pattern)] = false
	}
	return f
}

func (f filter) matches(name string) (found bool) {
	for pattern := range f {
		if ok, _ := path.Match(pattern, name); ok { // a malformed pattern is reported as unmatched
			f[pattern], found = true, true
		}
	}
	return found
}

func (f filter) unmatched(flag string) error {
	for pattern, matched := range f {
		if !matched {
			return fmt.Errorf("%s: nothing matches %q (-list shows the names)", flag, pattern)
		}
	}
	return nil
}
