package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pkg/errors"
)

const (
	whitespace = " \t\r\n"
	// maxTokens and maxDepth stay far below Python's recursion limit, and bound the work on text that is no Jinja.
	maxTokens = 200
	maxDepth  = 12
)

var (
	namePattern     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*`)
	numberPattern   = regexp.MustCompile(`^(0|[1-9][0-9]*)(\.[0-9]+)?\b`)
	operatorPattern = regexp.MustCompile(`^(//|\*\*|[=!<>]=|[-+*/%~<>=.,:|()\[\]{}])`)
)

type tokenKind int

const (
	endToken tokenKind = iota
	nameToken
	numberToken
	stringToken
	operatorToken
)

type token struct {
	kind tokenKind
	// text has a string literal in the form that is also valid inside a quoted YAML string.
	text string
	// value is what a string literal stands for.
	value  string
	spaced bool
}

// tag is what stands between {{ and }}, or between {% and %}.
type tag struct {
	tokens []token
	// length is that of the source, delimiters included. It is 0 if the tag is not closed.
	length int
	// opening and closing are the tag's white-space controls: '-', '+' or 0.
	opening, closing byte
}

// scanTag reads the tag at the start of text. After an error the tag holds the tokens so far.
func scanTag(text, closer string) (tag, error) {
	var t tag
	rest := text[2:]
	if rest != "" && (rest[0] == '-' || rest[0] == '+') {
		t.opening, rest = rest[0], rest[1:]
	}
	for depth := 0; len(t.tokens) < maxTokens && depth <= maxDepth; {
		trimmed := strings.TrimLeft(rest, whitespace)
		spaced := len(trimmed) < len(rest)
		rest = trimmed
		if strings.HasPrefix(rest, "-"+closer) || strings.HasPrefix(rest, "+%}") {
			t.closing, rest = rest[0], rest[1:]
		}
		if depth <= 0 && strings.HasPrefix(rest, closer) {
			t.length = len(text) - len(rest) + len(closer)
			return t, nil
		}

		next, after, ok := scanToken(rest)
		if !ok {
			return t, errors.Errorf("the tag does not end with %s where it should", closer)
		}
		next.spaced, rest = spaced, after
		t.tokens = append(t.tokens, next)
		switch next.text {
		case "(", "[", "{":
			depth++
		case ")", "]", "}":
			depth--
		}
	}
	return t, errors.New("the tag is too long or too deeply nested")
}

func scanToken(text string) (t token, rest string, ok bool) {
	if text != "" && (text[0] == '\'' || text[0] == '"') {
		return scanString(text)
	}
	if name := namePattern.FindString(text); name != "" {
		return token{kind: nameToken, text: name}, text[len(name):], true
	}
	if number := numberPattern.FindString(text); number != "" {
		return token{kind: numberToken, text: number}, text[len(number):], true
	}
	operator := operatorPattern.FindString(text)
	return token{kind: operatorToken, text: operator}, text[len(operator):], operator != ""
}

// scanString follows Python: a backslash that starts no escape stands for itself.
func scanString(text string) (t token, rest string, ok bool) {
	var value strings.Builder
	for rest = text[1:]; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case rest[0] == text[0]:
			return token{kind: stringToken, text: stringLiteral(value.String()), value: value.String()}, rest[1:], true
		case strings.HasPrefix(rest, `\'`), strings.HasPrefix(rest, `\"`):
			r, size = rune(rest[1]), 2
		case r == '\\' && len(rest) > 1:
			if unescaped, _, tail, err := strconv.UnquoteChar(rest, 0); err == nil {
				r, size = unescaped, len(rest)-len(tail)
			} else if strings.IndexByte("01234567xuUN", rest[1]) >= 0 {
				return token{}, "", false
			}
		}
		value.WriteRune(r)
		rest = rest[size:]
	}
	return token{}, "", false
}

// stringLiteral uses only the escapes that Jinja shares with YAML, and that every YAML encoder writes back as they were.
// Other characters are given by their codes, as is a brace that a provider could take for the start of a tag.
func stringLiteral(value string) string {
	var plain, format strings.Builder
	var codes []string
	for i, r := range value {
		switch {
		case r == '\'' || r > '~' || r < ' ' && r != '\n' || opensTag(value[i:]):
			format.WriteString("%c")
			codes = append(codes, strconv.Itoa(int(r)))
			continue
		case r == '%':
			format.WriteByte('%')
		}
		writeEscaped(&plain, r)
		writeEscaped(&format, r)
	}
	if len(codes) == 0 {
		return "'" + plain.String() + "'"
	}
	return "('" + format.String() + "' % (" + strings.Join(codes, ", ") + ",))"
}

// source returns the tag's content on one line.
func (t tag) source() string {
	var out strings.Builder
	for i, token := range t.tokens {
		if token.spaced && i > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(token.text)
	}
	return out.String()
}
