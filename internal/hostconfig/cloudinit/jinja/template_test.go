package jinja

import (
	"strings"
	"testing"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

// documentOf has the one key "text".
func documentOf(text Text) string {
	var d Document
	d.WriteSyntax("\ntext: ")
	d.WriteText(text, "  ")
	d.WriteSyntax("\n")
	return string(d.Bytes())
}

// quote returns text as it stands in a document that is not shielded.
func quote(text Text) string {
	var w writer
	w.writeText(text, "  ")
	return w.out.String()
}

func parse(t *testing.T, text Text) string {
	t.Helper()
	var parsed struct{ Text string }
	if err := yaml.Unmarshal([]byte(documentOf(text)), &parsed); err != nil {
		t.Fatalf("%s is not YAML: %v", documentOf(text), err)
	}
	return parsed.Text
}

func hasTag(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#")
}

func TestTagsThatReachJinja(t *testing.T) {
	escaped := func(expression string) string { return "{{ ((" + expression + ") | string)" + escapeOutput + " }}" }
	for text, want := range map[string]string{
		`hostname "{{ ds.meta_data.hostname }}"`:     `hostname \"{{ ds.meta_data.hostname }}\"`,
		"{{v1.local_hostname\n}}\t":                  `{{ v1.local_hostname }}\u0009`,
		`{{ ds.meta_data["it's"] }}`:                 escaped(`ds.meta_data[('it%cs' % (39,))]`),
		`{{ '{{' }}.Names}}`:                         `\x7b{.Names}}`,
		`{{.Names}} {{"\n"}} {{ local_hostname }}`:   `\x7b{.Names}} \x7b{\"\\n\"}} {{ local_hostname }}`,
		"a \n{{- local_hostname -}}\n b":             "a{{ local_hostname }}b",
		"{% if region %}\r\na\n{% endif %}\n\nb":     `{% if region %}a\n{% endif %}\nb`,
		"{% for k in range(2) %}{% endfor %}{{ k }}": `{% for k in range(2) %}{% endfor %}\x7b{ k }}`,
		"{% raw %}{{ region }}{{% endraw %}\n{x":     `\x7b{ region }}\x7b{x`,
	} {
		if got, err := Template(text); err != nil || quote(got) != `"`+want+`"` {
			t.Errorf("%q:\ngot  %s, %v\nwant \"%s\"", text, quote(got), err, want)
		}
	}
}

func TestADocumentHasNoMoreJinjaThanItNeeds(t *testing.T) {
	const header = "## template: jinja\n#cloud-config\n"
	for text, want := range map[string]string{
		"{{ '{{' }}.Names}} {#":     "#cloud-config\n" + `text: "\x7b{.Names}} \x7b#"` + "\n",
		"{a} {{v1.local_hostname}}": header + `text: "{a} {{ v1.local_hostname }}"` + "\n",
		"${#a} {{ instance_id }}": header + "# {% filter string | replace('{{ instance_id }}', instance_id) %}{% raw %}\n" +
			`text: "$\x7b#a} {{ instance_id }}"` + "\n\n# {% endraw %}{% endfilter %}\n",
	} {
		if got, err := Template(text); err != nil || documentOf(got) != want {
			t.Errorf("%q:\ngot  %s, %v\nwant %s", text, documentOf(got), err, want)
		}
	}
}

func TestBrokenJinjaIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"a\n{{ ds.meta_data.hostname }":             "line 2: the tag does not end with }}",
		"{{ ds.meta_data. }}":                       "not valid Jinja",
		"{{ region . 2.5 }}":                        "not valid Jinja",
		"{{ region | shout }}":                      `"shout" is not a Jinja filter`,
		"{{ region is loud }}":                      `"loud" is not a Jinja test`,
		"{{ zone or region }}":                      `"zone" is not one of cloud-init's variables`,
		"{{ region | replace(old='a', 'b') }}":      "not valid Jinja",
		"{{ region ~ '\\x4' }}":                     "does not end",
		"{% if zone %}{% endif %}":                  `"zone" is not one of`,
		"{% if region %}":                           "{% if %} has no {% endif %}",
		"{% if region %}{% endfor %}":               "{% endfor %} is out of place",
		"{% if region %}{% else %}{% else %}":       "{% else %} is out of place",
		"{% set true = 1 %}":                        "not valid Jinja",
		"{% raw %}":                                 "has no {% endraw %}",
		"{% include 'a' %}":                         "{% include %} is not supported",
		"{{ region" + strings.Repeat("(", 99):       "too deeply nested",
		strings.Repeat("{% for a in region %}", 99): "too deeply nested",
	} {
		if _, err := Template(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzQuoting(f *testing.F) {
	for _, text := range []string{
		"", "yes", "a: b # c", " \t\r\n\x00\x7f\u0085\u2028\ufeff é 🙂 ", `"\'\n`, "{", "{{{", "{%{#",
		`{{ region ~ "\"\d\u00e9" }}`, "{% if region %}{{ region }}{% endif %}", strings.Repeat(" ", maxLine+2), strings.Repeat("#é", maxLine/6),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip("the API server stores only UTF-8")
		}
		if twice := Join(Literal(text), Literal(text)); hasTag(documentOf(twice)) || parse(t, twice) != text+text {
			t.Errorf("Literal gives %s", quote(twice))
		}
		quoted, err := Template(text)
		if err != nil && hasTag(text) {
			return
		}
		if parsed := parse(t, quoted); !hasTag(text) && parsed != text {
			t.Errorf("Template gives %s", quote(quoted))
		}
		if strings.ContainsFunc(strings.ReplaceAll(quote(quoted), "\\\n", ""), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("%s is not ASCII, or has a line end that is not escaped", quote(quoted))
		}
	})
}
