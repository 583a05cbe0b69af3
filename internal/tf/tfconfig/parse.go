package tfconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

var byteOrderMark = []byte("\ufeff")

// ParseFile parses a file of HCL, or of JSON if its name says so. Errors call it shown, and are a
// *LimitError or a *SyntaxError unless it cannot be read.
func ParseFile(path, shown string) (*hcl.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxSize:
		return nil, &LimitError{File: shown, Problem: tooLarge}
	case strings.HasSuffix(path, ".json"):
		return parseJSON(data, shown)
	}
	return parseNative(data, shown, level{body: true, byLine: true}, hclsyntax.LexConfig, hclsyntax.ParseConfig)
}

// ParseTemplate parses a template that starts at a place. Its errors are as those of ParseFile.
func ParseTemplate(text string, place hcl.Range) (hclsyntax.Expression, error) {
	from := func(data []byte, name string, _ hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics) {
		return hclsyntax.ParseTemplate(data, name, hcl.Pos{Line: place.Start.Line, Column: 1})
	}
	return parseNative([]byte(text), place.Filename, level{}, hclsyntax.LexTemplate, from)
}

// OverLimit reports a *LimitError.
func OverLimit(err error) bool { return errors.As(err, new(*LimitError)) }

// step is one of hclsyntax's functions that lex or parse.
type step[T any] func(data []byte, name string, start hcl.Pos) (T, hcl.Diagnostics)

func parseNative[T any](data []byte, name string, top level, lex step[hclsyntax.Tokens], parse step[T]) (none T, err error) {
	if err := checkSize(data, name); err != nil {
		return none, err
	}
	tokens, _ := lex(data, name, hcl.InitialPos) // the parser reports the same
	safe, err := checkNesting(tokens, top)
	if err != nil {
		return none, err
	}
	parsed, diagnostics := parse(data[:safe], name, hcl.InitialPos)
	if diagnostics.HasErrors() || safe < len(data) {
		return none, syntaxError(diagnostics, name)
	}
	return parsed, nil
}

// syntaxError is for text that is known to be wrong, whether or not the parser said why.
func syntaxError(diagnostics hcl.Diagnostics, name string) error {
	return &SyntaxError{diagnostics.Append(&hcl.Diagnostic{Severity: hcl.DiagError, Summary: "Invalid syntax", Detail: name + " cannot be parsed."})}
}

func parseJSON(data []byte, name string) (*hcl.File, error) {
	// HCL's parser goes on past a mistake, at a depth that cannot be foreseen, so it sees only the first.
	mistake, invalid := errors.AsType[*json.SyntaxError](json.Unmarshal(data, &struct{}{}))
	marked := bytes.HasPrefix(data, byteOrderMark)
	if invalid {
		data = data[:min(int(mistake.Offset)+jsonContext, len(data))]
	}
	if err := checkJSON(data, name); err != nil {
		return nil, err
	}
	file, diagnostics := hcljson.Parse(unjoined(data), name)
	if marked && diagnostics.HasErrors() {
		diagnostics[0].Detail = "The file starts with a byte-order mark, which the engine refuses in JSON. Save it without one."
	}
	if diagnostics.HasErrors() || invalid {
		return nil, syntaxError(diagnostics, name)
	}
	return file, nil
}

// jsonContext is how many bytes past a mistake the parser gets, so that it can name the whole word.
const jsonContext = 200

// CheckJSON holds a variable's text that is valid JSON to the limits. Its error is a *LimitError.
func CheckJSON(text []byte) error {
	if len(text) > maxSize {
		return &LimitError{Problem: tooLarge}
	}
	return checkJSON(text, "")
}

// ParseValue evaluates a variable's text as a constant. Its error is a *LimitError, or a
// *SyntaxError whose details may quote the text.
func ParseValue(text []byte) (cty.Value, error) {
	expression, err := parseNative(text, "", level{}, hclsyntax.LexExpression, hclsyntax.ParseExpression)
	if err != nil {
		return cty.NilVal, err
	}
	var constants evaluator
	value, diagnostics := constants.value(expression, nil)
	if constants.err != nil {
		return cty.NilVal, constants.err
	} else if diagnostics.HasErrors() {
		return cty.NilVal, &SyntaxError{diagnostics}
	}
	return value, nil
}
