package jinja

import (
	"slices"
	"strings"

	"github.com/pkg/errors"
)

var (
	// instanceData are the top-level names of cloud-init's instance data.
	instanceData = strings.Fields(`ds v1 availability_zone cloud_id cloud_name distro distro_release distro_version
		features instance_id kernel_release local_hostname machine merged_cfg merged_system_cfg platform public_ssh_keys
		python_version region subplatform sys_info system_platform variant`)
	constants = strings.Fields("true false none True False None")
	keywords  = strings.Fields("and else if in is not or")
	functions = strings.Fields("dict namespace range")
	operators = strings.Fields("+ - * / // % ** ~ == != < <= > >= in")

	// An unknown filter or test fails the whole document when Jinja compiles it.
	filters = strings.Fields(`abs attr batch capitalize center count d default dictsort e escape filesizeformat first
		float forceescape format groupby indent int items join last length list lower map max min pprint random reject
		rejectattr replace reverse round safe select selectattr slice sort string striptags sum title tojson trim
		truncate unique upper urlencode urlize wordcount wordwrap xmlattr`)
	tests = strings.Fields(`boolean callable defined divisibleby eq equalto escaped even false float ge greaterthan gt
		in integer iterable le lessthan lower lt mapping ne none number odd sameas sequence string true undefined upper`)
)

var errSyntax = errors.New("the tag is not valid Jinja")

// parser accepts a subset of Jinja's expressions, and builds nothing. After its first error it sees no more tokens.
type parser struct {
	tokens []token
	// variables are the names that may be read.
	variables []string
	err       error
}

func (p *parser) peek(ahead int) token {
	if ahead >= len(p.tokens) {
		return token{}
	}
	return p.tokens[ahead]
}

func (p *parser) next() token {
	t := p.peek(0)
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(texts ...string) bool {
	if !slices.Contains(texts, p.peek(0).text) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail(errors.Errorf("%q is missing", text))
	}
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.tokens = nil
}

// finish returns the verdict on the whole tag.
func (p *parser) finish() error {
	if len(p.tokens) > 0 {
		p.fail(errSyntax)
	}
	return p.err
}

func (p *parser) expression() {
	p.logic()
	if p.accept("if") {
		p.logic()
		if p.accept("else") {
			p.expression()
		}
	}
}

func (p *parser) logic() {
	if p.accept("not") {
		p.logic()
		return
	}
	p.operand()
	for p.operator() {
		p.operand()
	}
	if p.accept("and", "or") {
		p.logic()
	}
}

func (p *parser) operator() bool {
	if p.accept("not") {
		p.expect("in")
		return true
	}
	return p.accept(operators...)
}

func (p *parser) operand() {
	p.accept("-", "+")
	p.value()
	for {
		switch {
		case p.accept("|"):
			p.oneOf(filters, "filter")
			if p.accept("(") {
				p.arguments()
			}
		case p.accept("is"):
			p.test()
		default:
			return
		}
	}
}

func (p *parser) test() {
	p.accept("not")
	p.oneOf(tests, "test")
	switch next := p.peek(0); {
	case p.accept("("):
		p.arguments()
	case next.kind == endToken, slices.Contains([]string{"and", "else", "or"}, next.text):
	case next.kind != operatorToken, next.text == "[", next.text == "{":
		p.value()
	}
}

func (p *parser) oneOf(names []string, noun string) {
	if name := p.next(); name.kind != nameToken {
		p.fail(errSyntax)
	} else if !slices.Contains(names, name.text) {
		p.fail(errors.Errorf("%q is not a Jinja %s", name.text, noun))
	}
}

// value is a literal or a variable, with its attributes, subscripts and calls.
func (p *parser) value() {
	p.primary()
	for {
		switch {
		case p.accept("."):
			if t := p.next(); t.kind != nameToken && t.kind != numberToken || strings.Contains(t.text, ".") {
				p.fail(errSyntax)
			}
		case p.accept("["):
			p.subscript()
		case p.accept("("):
			p.arguments()
		default:
			return
		}
	}
}

func (p *parser) primary() {
	switch t := p.next(); {
	case t.kind == numberToken, t.kind == stringToken, slices.Contains(constants, t.text):
	case slices.Contains(functions, t.text) && p.peek(0).text == "(":
	case t.kind == nameToken:
		if !slices.Contains(p.variables, t.text) {
			p.fail(errors.Errorf("%q is not one of cloud-init's variables", t.text))
		}
	case t.text == "(":
		p.list(")", p.expression)
	case t.text == "[":
		p.list("]", p.expression)
	case t.text == "{":
		p.list("}", func() {
			p.expression()
			p.expect(":")
			p.expression()
		})
	default:
		p.fail(errSyntax)
	}
}

func (p *parser) list(closer string, item func()) {
	for !p.accept(closer) {
		item()
		if !p.accept(",") {
			p.expect(closer)
			return
		}
	}
}

func (p *parser) arguments() {
	var named []string
	p.list(")", func() {
		if name := p.peek(0); name.kind == nameToken && p.peek(1).text == "=" && !slices.Contains(named, name.text) {
			named = append(named, p.target())
			p.next()
		} else if len(named) > 0 {
			p.fail(errSyntax)
		}
		p.expression()
	})
}

func (p *parser) subscript() {
	if p.peek(0).text != ":" {
		p.expression()
	}
	for colons := 0; colons < 2 && p.accept(":"); colons++ {
		if next := p.peek(0).text; next != ":" && next != "]" {
			p.expression()
		}
	}
	p.expect("]")
}

// target reads a name that is given a value.
func (p *parser) target() string {
	t := p.next()
	if t.kind != nameToken || t.text == "loop" || slices.Contains(constants, t.text) || slices.Contains(keywords, t.text) {
		p.fail(errSyntax)
	}
	return t.text
}
