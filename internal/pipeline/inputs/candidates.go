package inputs

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tfagent/tfagent/internal/engine/cliargs"
	"github.com/tfagent/tfagent/internal/system/proc"
	"github.com/tfagent/tfagent/internal/tf/reads"
	"github.com/tfagent/tfagent/internal/tf/tfconfig"
)

// Candidates returns every value that the variables are given, whichever wins, and the other values in
// the environment. It takes the arguments of Bind, and leaves out what that refuses.
func (v Values) Candidates(declared map[string]tfconfig.Variable, root string, files, env []string) (variables, environment map[string][]reads.Given) {
	variables, environment = map[string][]reads.Given{}, map[string][]reads.Given{}
	secrets := slices.Concat(v.Secrets, SecretsInEnv(env))
	add := func(name string, secret bool, values ...json.RawMessage) {
		for _, value := range values {
			if declaration, found := declared[name]; found && value != nil {
				variables[name] = append(variables[name], reads.Given{JSON: value, Secret: secret || declaration.Sensitive || declaration.Ephemeral})
			}
		}
	}
	for _, given := range v.variables {
		value, _ := given.as(declared[given.name].Type)
		add(given.name, given.secret, value)
	}
	inFiles, _ := fileValues(root, files)
	inFlags, flagsAreSecret := flagValues(root, env, declared), false
	addText := func(name, text string, secret bool) {
		value, _ := json.Marshal(text) // a string always encodes
		environment[name] = append(environment[name], reads.Given{JSON: value, Secret: secret})
	}
	for _, entry := range env {
		name, text, _ := strings.Cut(entry, "=")
		secret := text != "" && slices.Contains(secrets, text)
		if variableName, isVariable := strings.CutPrefix(name, "TF_VAR_"); isVariable {
			value, _ := variable{text: text}.as(declared[variableName].Type)
			add(variableName, secret, value)
		} else if !strings.HasPrefix(name, cliargs.General) {
			addText(name, text, secret)
		} else if text == proc.Lookup(env, name) {
			flagsAreSecret = flagsAreSecret || secret
			for _, flag := range cliargs.In(env, name).Without("var") {
				addText(name, flag.Value, secret)
			}
		}
	}
	for name := range declared {
		add(name, false, inFiles[name]...)
		add(name, flagsAreSecret, inFlags[name]...)
	}
	return variables, environment
}

// NamesInFiles lists the variables that a root module's own files and some others give a value.
func NamesInFiles(root string, files []string) []string {
	values, _ := fileValues(root, files) // a run reports what is wrong with them
	return slices.Collect(maps.Keys(values))
}
