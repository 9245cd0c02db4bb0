package main

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type schema = apiextensionsv1.JSONSchemaProps

const preamble = `<!-- Written by "make generate" from config/crd/bases. Edit the comments in api/ instead. -->

# API reference

Every field, as the API server checks it. [The API](api.md) explains how the fields work together, and
[Conditions](conditions.md) what status says. Text in quotes is what the API server answers when a rule is broken.

`

// page gives each object a section, and links to the first where the same fields come again.
type page struct {
	strings.Builder
	sections []section
}

type section struct {
	title  string
	schema schema
}

func render(crds []apiextensionsv1.CustomResourceDefinition) string {
	p := &page{}
	p.WriteString(preamble + "| Kind | apiVersion | Short name |\n|---|---|---|\n")
	for _, crd := range crds {
		names := crd.Spec.Names
		fmt.Fprintf(p, "| %s | `%s/%s` | %s |\n", link(names.Kind, names.Kind), crd.Spec.Group, crd.Spec.Versions[0].Name, strings.Join(names.ShortNames, ", "))
	}
	for _, crd := range crds {
		root := *crd.Spec.Versions[0].Schema.OpenAPIV3Schema.DeepCopy()
		maps.DeleteFunc(root.Properties, func(name string, _ schema) bool { return name == "apiVersion" || name == "kind" || name == "metadata" })
		fmt.Fprintf(p, "\n## %s\n\n%s\n", crd.Spec.Names.Kind, prose(root.Description))
		for _, rule := range rules(root) {
			fmt.Fprintf(p, "\n%s\n", rule)
		}
		p.fields(section{crd.Spec.Names.Kind, root})
	}
	return p.String()
}

func (p *page) fields(s section) {
	var nested []section
	p.WriteString("\n| Field | Type | Meaning | Rules |\n|---|---|---|---|\n")
	for _, name := range slices.Sorted(maps.Keys(s.schema.Properties)) {
		field := s.schema.Properties[name]
		kind := typeOf(field, func(object schema) string {
			i := slices.IndexFunc(p.sections, func(s section) bool {
				return reflect.DeepEqual(s.schema.Properties, object.Properties) && slices.Equal(s.schema.Required, object.Required)
			})
			if i < 0 {
				i, p.sections = len(p.sections), append(p.sections, section{s.title + "." + name, object})
				nested = append(nested, p.sections[i])
			}
			return link("object", p.sections[i].title)
		})
		checks := rules(field)
		if slices.Contains(s.schema.Required, name) {
			checks = slices.Insert(checks, 0, "**required**")
		}
		fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", name, kind, cell(prose(field.Description)), cell(strings.Join(checks, "; ")))
	}
	for _, s := range nested {
		fmt.Fprintf(p, "\n### %s\n", s.title)
		p.fields(s)
	}
}

func typeOf(s schema, linkTo func(schema) string) string {
	switch {
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema, linkTo)
	case s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*s.AdditionalProperties.Schema, linkTo)
	case len(s.Properties) > 0:
		return linkTo(s)
	case s.XIntOrString:
		return "integer or string"
	case s.Format == "date-time":
		return "time"
	}
	return s.Type
}

func rules(s schema) []string {
	var all, values []string
	if s.Default != nil {
		all = append(all, "default "+literal(*s.Default))
	}
	for _, value := range s.Enum {
		values = append(values, literal(value))
	}
	if values != nil {
		all = append(all, "one of "+strings.Join(values, ", "))
	}
	all = slices.Concat(all, bounds("", s.Minimum, s.Maximum), bounds("length ", s.MinLength, s.MaxLength),
		bounds("items: ", s.MinItems, s.MaxItems), bounds("entries: ", s.MinProperties, s.MaxProperties))
	if s.Pattern != "" && !s.XIntOrString {
		all = append(all, "matches `"+s.Pattern+"`")
	}
	for _, rule := range s.XValidations {
		if rule.Message == "" {
			all = append(all, "`"+strings.Join(strings.Fields(rule.Rule), " ")+"`")
		} else {
			all = append(all, `"`+prose(rule.Message)+`"`)
		}
	}
	if s.Items != nil {
		for _, rule := range rules(*s.Items.Schema) {
			all = append(all, "each: "+rule)
		}
	}
	return all
}

func bounds[N int64 | float64](of string, least, most *N) []string {
	switch {
	case least != nil && most != nil:
		return []string{fmt.Sprintf("%s%.0f to %.0f", of, float64(*least), float64(*most))}
	case least != nil:
		return []string{fmt.Sprintf("%sat least %.0f", of, float64(*least))}
	case most != nil:
		return []string{fmt.Sprintf("%sat most %.0f", of, float64(*most))}
	}
	return nil
}

func literal(value apiextensionsv1.JSON) string {
	if text := strings.Trim(string(value.Raw), `"`); text != "" {
		return "`" + text + "`"
	}
	return "`\"\"`"
}

var markup = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`, "`", "\\`")

// prose puts a comment on one line, and keeps it from being read as Markdown.
func prose(text string) string { return markup.Replace(strings.Join(strings.Fields(text), " ")) }

func cell(text string) string { return strings.ReplaceAll(text, "|", `\|`) }

func link(text, heading string) string {
	return fmt.Sprintf("[%s](#%s)", text, strings.ToLower(strings.ReplaceAll(heading, ".", "")))
}
