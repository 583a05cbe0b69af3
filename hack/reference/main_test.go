package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/tfagent/tfagent/internal/testenv"
	"github.com/tfagent/tfagent/workspace"
)

func TestTheGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate(testenv.Root())
	testenv.Must(t, err)
	for path, want := range files {
		if got, _ := os.ReadFile(path); string(got) != string(want) {
			t.Errorf("%s is out of date: run `make generate`", path)
		}
	}
}

func TestTheSchemaAndTheParserAgree(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(filepath.Join(testenv.Root(), "schemas", "workspace.schema.json"))
	testenv.Must(t, err)
	cases := map[string]bool{
		"applyPolcy: Never": false, "applyPolicy: Sometimes": false, "timeout: 30": false, "source: {git: {ref: main}}": false,
		"variables: {a: 1}": false, "engine: {version: 1.9}\nvariables: [{name: a, value: {b: [1]}}]\nstate:": true,
	}
	examples, _ := filepath.Glob(filepath.Join(testenv.Root(), "examples", "*", workspace.FileName))
	for _, path := range examples {
		text, err := os.ReadFile(path)
		testenv.Must(t, err)
		cases[string(text)] = true
	}
	for text, valid := range cases {
		var document any
		testenv.Must(t, yaml.Unmarshal([]byte(text), &document))
		_, parseErr := workspace.Parse([]byte(text))
		if schemaErr := compiled.Validate(document); (schemaErr == nil) != valid || (parseErr == nil) != valid {
			t.Errorf("%q: the schema says %v, and the parser %v", text, schemaErr, parseErr)
		}
	}
}
