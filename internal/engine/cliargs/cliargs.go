// Package cliargs reads and writes the flags in TF_CLI_ARGS and TF_CLI_ARGS_<command>.
package cliargs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/tfagent/tfagent/internal/system/proc"
)

// General is the variable whose flags the engine gives to every command.
const General = "TF_CLI_ARGS"

// Variable is that of one command, such as "plan" or "state pull".
func Variable(command string) string {
	return General + "_" + strings.NewReplacer(" ", "_", "-", "_").Replace(command)
}

// Flag is one flag. A word that belongs to none has only a Value.
type Flag struct {
	Name, Value string
	HasValue    bool
}

// With returns a flag that has a value.
func With(name, value string) Flag { return Flag{name, value, true} }

// On reports a boolean flag that is true.
func (f Flag) On() bool {
	on, _ := strconv.ParseBool(f.Value) // the engine refuses anything else
	return on || !f.HasValue
}

func (f Flag) String() string {
	switch {
	case f.Name == "":
		return f.Value
	case f.HasValue:
		return "-" + f.Name + "=" + f.Value
	}
	return "-" + f.Name
}

// Flags are in the order of the command line, where a later one wins.
type Flags []Flag

// Parse splits a variable's text as the engine does. Its error does not quote the text.
func Parse(variable, text string) (Flags, error) {
	words, err := shellwords.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("the variable %s cannot be split into flags: close its quotes and brackets", variable)
	}
	return OfWords(words), nil
}

// OfWords is Parse for a command line that is split already.
func OfWords(words []string) (flags Flags) {
	for _, word := range words {
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch last := len(flags) - 1; {
		case strings.HasPrefix(word, "-"):
			flags = append(flags, Flag{name, value, hasValue})
		case last >= 0 && !flags[last].HasValue:
			flags[last] = With(flags[last].Name, word)
		default:
			flags = append(flags, With("", word))
		}
	}
	return flags
}

// In returns the flags in one variable, or none if Parse refuses it.
func In(env []string, variable string) Flags {
	flags, _ := Parse(variable, proc.Lookup(env, variable))
	return flags
}

// Of returns the flags that the engine would add to a command.
func Of(env []string, command string) Flags {
	return append(In(env, Variable(command)), In(env, General)...)
}

// Variables returns the -var and -var-file flags that a plan gets.
func Variables(env []string) Flags {
	return append(In(env, Variable("apply")), Of(env, "plan")...).Only("var", "var-file")
}

// Only returns the flags with these names.
func (f Flags) Only(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return !slices.Contains(names, flag.Name) })
}

// Without returns the flags with other names.
func (f Flags) Without(names ...string) Flags {
	return slices.DeleteFunc(slices.Clone(f), func(flag Flag) bool { return slices.Contains(names, flag.Name) })
}

// Last returns the flag with this name that wins.
func (f Flags) Last(name string) (flag Flag, found bool) {
	if named := f.Only(name); len(named) > 0 {
		return named[len(named)-1], true
	}
	return Flag{}, false
}

// String is the text of a variable that holds exactly these flags.
func (f Flags) String() string {
	var words []string
	for _, flag := range f {
		words = append(words, "'"+strings.ReplaceAll(flag.String(), "'", `'"'"'`)+"'")
	}
	return strings.Join(words, " ")
}
