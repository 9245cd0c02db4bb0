// Package redact takes the secrets out of Kubernetes objects. Where users write, it keeps only what is known to be
// harmless, so a field that is added later is withheld until it is listed here.
package redact

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Mark stands where something was taken out.
const Mark = "REDACTED"

func anyOf(patterns ...string) *regexp.Regexp {
	return regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$")
}

// Paths are the kind and the keys that lead to a text, joined by dots, without the positions in lists.
var (
	// usersText is where users write.
	usersText = anyOf(`\w+\.spec\..*`, `\w+\.metadata\.(labels|annotations)\..*`)

	harmless = anyOf(
		`\w+\.metadata\.labels\.([a-z.]+\.)?cluster\.x-k8s\.io/.*`,
		`\w+\.metadata\.annotations\.(etcdcluster\.|controlplane\.|pre-terminate\.delete\.hook\.machine\.)?cluster\.x-k8s\.io/.*`,
		`(Machine|EtcdMember|EtcdSnapshot|EtcdRestore)\.spec\..*`,
		`Cluster\.spec\.((controlPlaneRef|infrastructureRef|availabilityGates|topology\.classRef)\..*|topology\.version)`,
		`EtcdadmCluster\.spec\.(clusterName|machineTemplate\.(version|failureDomains)|(infrastructureTemplate|network|rollout|controlPlane|certificates|maintenance)\..*)`,
		`EtcdadmCluster\.spec\.(backup|initialSnapshot)\.(schedule|timeZone|name|namespace|etcdClusterName|encryption\.identitySecretName|`+
			`storage\.(folder\.path|s3\.(bucket|prefix|region|credentialsSecretName)))`,
		`(EtcdadmCluster\.spec\.etcdadmConfigSpec|EtcdadmConfig\.spec)\.(format|cipherSuites|cloudInitConfig\.(version|etcdReleaseSHA256|installDir)|`+
			`files\.(path|owner|permissions|encoding)|users\.name|.*From\.secret\.(name|key)|certBundles\.name|proxy\.noProxy|`+
			`diskSetup\.\w+\.(device|tableType|filesystem|label|partition)|extraArgs\.(log-level|log-format|metrics|auto-compaction-mode|feature-gates|tls-m..-version))`)

	// address is a URL whose host tells where a download or an upload goes.
	address = anyOf(`.*\.(cloudInitConfig\.etcdReleaseURL|proxy\.https?Proxy|storage\.s3\.endpoint)`)

	// A setting that is a number, a duration or a truth value is no secret, and tells most.
	flagPath   = anyOf(`.*\.extraArgs\..*`)
	plainValue = anyOf(`true|false`, `([0-9.]+(ns|us|ms|s|m|h)?)+`)

	// prose is written by programs, which may quote what users wrote.
	prose = anyOf(`.*\.(message|failureMessage|log|location)`, `ConfigMap\.data\..*`)

	urls        = regexp.MustCompile(`(?i)\b[a-z][a-z0-9+.-]*://[^\s"\\]+`)
	credentials = regexp.MustCompile(`[^\s"/:@]+:[^\s"/@]+@`)
	// cutWord ends a text that was too long. It may be the beginning of a secret, which no whole one would match.
	cutWord = regexp.MustCompile(`[^\s"]+\.\.\.$`)
	// recordedToken is a cluster token. It admits nobody, but a reader cannot know that.
	recordedToken = regexp.MustCompile(`"token":"[^"]*"`)
	// refusedFlag is etcd quoting a value of extraArgs, in an event that outlives the spec which had it.
	refusedFlag = regexp.MustCompile(`invalid value .*? for flag (-[\w-]+).*?(\. Correct extraArgs|$)`)
)

// Objects redacts all of them in place, and together: what is withheld from one is also taken out of the others' messages and logs.
func Objects(objects ...*unstructured.Unstructured) {
	secrets := map[string]bool{}
	for _, object := range objects {
		object.SetManagedFields(nil)
		rewrite(object.GetKind(), object.Object, func(path, text string) string {
			if text == "" || !usersText.MatchString(path) || harmless.MatchString(path) || (flagPath.MatchString(path) && plainValue.MatchString(text)) {
				return text
			}
			for _, piece := range pieces(path, text) {
				secrets[piece] = true
			}
			if address.MatchString(path) && urls.FindString(text) == text {
				return origin(text)
			}
			return Mark
		})
	}
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(secrets), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }) {
		pairs = append(pairs, secret, Mark)
	}
	known := strings.NewReplacer(pairs...)
	for _, object := range objects {
		rewrite(object.GetKind(), object.Object, func(path, text string) string {
			if !prose.MatchString(path) {
				return text
			}
			text = cutWord.ReplaceAllString(text, "...")
			text = recordedToken.ReplaceAllString(text, `"token":"`+Mark+`"`)
			text = refusedFlag.ReplaceAllString(text, "invalid value "+Mark+" for flag ${1}${2}")
			return credentials.ReplaceAllString(urls.ReplaceAllStringFunc(known.Replace(text), origins), Mark+"@")
		})
	}
}

// rewrite replaces every text in a JSON value.
func rewrite(path string, value any, replace func(path, text string) string) any {
	switch v := value.(type) {
	case string:
		return replace(path, v)
	case []any:
		for i := range v {
			v[i] = rewrite(path, v[i], replace)
		}
	case map[string]any:
		for key := range v {
			v[key] = rewrite(path+"."+key, v[key], replace)
		}
	}
	return value
}

// pieces are the forms in which a message may quote a secret: whole, escaped for JSON, or one word of it.
func pieces(path, text string) []string {
	// Metadata and other controllers' variables reach no message of ours, and hold the names that messages are about.
	if strings.Contains(path, ".metadata.") || strings.HasPrefix(path, "Cluster.") {
		return nil
	}
	var found []string
	if u, err := url.Parse(text); err == nil && u.Host != "" && address.MatchString(path) {
		password, _ := u.User.Password()
		found, text = []string{password}, u.User.String()+" "+u.RawQuery
	} else {
		escaped, _ := json.Marshal(text)
		found = []string{text, string(escaped[1 : len(escaped)-1])}
	}
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'=:@&,;{}()`, r) }) {
		// An ordinary word would be taken out of every sentence.
		if len(word) >= 16 || (len(word) >= 6 && strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter)) {
			found = append(found, word)
		}
	}
	return slices.DeleteFunc(found, func(piece string) bool { return len(piece) < 4 })
}

// origins is origin for what a sentence has between two spaces: perhaps a list, and perhaps with a full stop.
func origins(text string) string {
	list := strings.TrimRight(text, ".,:;)")
	var kept []string
	for one := range strings.SplitSeq(list, ",http") {
		if len(kept) > 0 {
			one = "http" + one
		}
		kept = append(kept, origin(one))
	}
	return strings.Join(kept, ",") + text[len(list):]
}

// origin keeps a URL's scheme and host. A token may be in any other part.
func origin(text string) string {
	u, err := url.Parse(text)
	if err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return Mark
	}
	kept := url.URL{Scheme: u.Scheme, Host: u.Host}
	if u.User != nil {
		kept.User = url.User(Mark)
	}
	if strings.Trim(u.Path, "/")+u.RawQuery+u.Fragment != "" {
		kept.Path = "/" + Mark
	}
	return kept.String()
}
