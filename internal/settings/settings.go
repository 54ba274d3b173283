// Package settings fills a command's flags from the environment and from a config
// file. It knows no flag by name, so a new one needs nothing here. Other YAML files
// share its decoding, and its spellings of names and values.
package settings

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Prefix starts the variable of every flag.
const Prefix = "RINGKAD_"

// exclusiveGroups is where cobra notes the flags that rule each other out.
const exclusiveGroups = "cobra_annotation_mutually_exclusive"

// Setting is what one source says about a flag.
type Setting struct {
	Name   string
	Values []string
	Origin string // a variable, or a file and line
}

// Flags takes settings in layers, of which an earlier one beats a later one.
type Flags struct {
	set     *pflag.FlagSet
	check   func() error
	decided map[string]bool
	// blame has, for each line of check's error, the origin of the setting that brought it up.
	blame map[string]string
}

// Over starts from the flags that the command line has set. Check says what is
// wrong with the flags as they stand, a line for each fault.
func Over(set *pflag.FlagSet, check func() error) *Flags {
	f := &Flags{set: set, check: check, decided: map[string]bool{}, blame: map[string]string{}}
	set.Visit(func(flag *pflag.Flag) { f.decided[flag.Name] = true })
	f.blameOn("")
	return f
}

func (f *Flags) lookup(name string) *pflag.Flag {
	if name = Name(name); name == "help" {
		return nil
	}
	return f.set.Lookup(name)
}

// Environment returns the settings among variables, given as NAME=VALUE, and the
// names of those with the Prefix that are for no flag.
func (f *Flags) Environment(variables []string) (found []Setting, unknown []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		if rest, ours := strings.CutPrefix(name, Prefix); ours && f.lookup(rest) != nil {
			found = append(found, Setting{rest, []string{strings.TrimSpace(value)}, name})
		} else if ours {
			unknown = append(unknown, name)
		}
	}
	return found, unknown
}

// Apply sets the flags that no earlier layer has decided or ruled out.
func (f *Flags) Apply(layer []Setting) error {
	var errs []error
	origins := map[string]string{}
	for _, s := range layer {
		var err error
		switch flag := f.lookup(s.Name); {
		case flag == nil:
			err = fmt.Errorf("%.40q is unknown; the names are those of the flags: %s", s.Name, strings.Join(f.names(), ", "))
		case origins[flag.Name] != "":
			err = fmt.Errorf("%s is already set at %s; several values go in one list, as [a, b]", flag.Name, origins[flag.Name])
		default:
			origins[flag.Name] = s.Origin
			err = f.apply(flag, s)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.Origin, err))
		}
	}
	for name := range origins {
		f.decided[name] = true
	}
	return errors.Join(errs...)
}

func (f *Flags) names() (names []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && f.lookup(flag.Name) != nil {
			names = append(names, flag.Name)
		}
	})
	return names
}

// rivals returns the flags that are set, and rule this one out.
func (f *Flags) rivals(flag *pflag.Flag) []string {
	grouped := strings.Fields(strings.Join(flag.Annotations[exclusiveGroups], " "))
	return slices.DeleteFunc(grouped, func(name string) bool { return name == flag.Name || !f.set.Changed(name) })
}

func (f *Flags) apply(flag *pflag.Flag, s Setting) error {
	rivals := f.rivals(flag)
	_, repeatable := flag.Value.(pflag.SliceValue)
	switch {
	case f.decided[flag.Name] || slices.ContainsFunc(rivals, func(name string) bool { return f.decided[name] }):
		return nil
	case len(s.Values) == 0 || slices.Contains(s.Values, ""):
		// A template that was not filled in must not pass for a default.
		return fmt.Errorf("%s has an empty value; give it one, or leave it out", flag.Name)
	case len(s.Values) > 1 && !repeatable:
		return fmt.Errorf("%s takes one value, not a list", flag.Name)
	}
	for _, text := range s.Values {
		text, err := spell(flag, text)
		switch {
		case err != nil:
			return err
		case flag.Value.Type() == "bool" && text == flag.DefValue:
			return nil // a switch that stays as it is rules nothing out
		case len(rivals) > 0:
			return fmt.Errorf("%s cannot go with %s", flag.Name, rivals[0])
		}
		if err := f.set.Set(flag.Name, text); err != nil {
			return err
		}
	}
	f.blameOn(s.Origin)
	return nil
}

// spell returns a value as a shell would have handed it to the flag.
func spell(flag *pflag.Flag, text string) (string, error) {
	if flag.Value.Type() == "bool" {
		on, err := ParseSwitch(text)
		if err != nil {
			return "", fmt.Errorf("%s: %w", flag.Name, err)
		}
		return strconv.FormatBool(on), nil
	}
	if !strings.HasPrefix(text, "~/") {
		return text, nil
	}
	home, err := os.UserHomeDir()
	return home + text[1:], err
}

func (f *Flags) faults() []string {
	if err := f.check(); err != nil {
		return strings.Split(err.Error(), "\n")
	}
	return nil
}

func (f *Flags) blameOn(origin string) {
	for _, fault := range f.faults() {
		if _, known := f.blame[fault]; !known {
			f.blame[fault] = origin
		}
	}
}

// Check returns what is wrong with the flags, and where each fault was set.
func (f *Flags) Check() error {
	var errs []error
	for _, fault := range f.faults() {
		if origin := f.blame[fault]; origin != "" {
			fault = origin + ": " + fault
		}
		errs = append(errs, errors.New(fault))
	}
	return errors.Join(errs...)
}
