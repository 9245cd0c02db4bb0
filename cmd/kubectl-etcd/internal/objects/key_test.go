package objects

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestKeysAndWhatSelectsThem(t *testing.T) {
	for stored, c := range map[string]struct{ object, selectedBy string }{
		"/registry/deployments/shop/web":                       {"deployments/web in shop", "deploy|Deployment/web|deployments.apps web|deployments.v1.apps|svc,deploy"},
		"/registry/minions/node.example":                       {"nodes/node.example", "no|node/node.example"},
		"/registry/services/specs/shop/web":                    {"services/web in shop", "svc"},
		"/registry/services/endpoints/shop/web":                {"endpoints/web in shop", "ep|endpoints"},
		"/registry/ingress/shop/web":                           {"ingresses/web in shop", "ingress|ing"},
		"/registry/clusterroles/system:node":                   {"clusterroles/system:node", "clusterrole.rbac.authorization.k8s.io/system:node"},
		"/registry/shop.example/policies/shop/a":               {"policies.shop.example/a in shop", "Policy|policies.shop.example"},
		"/registry/gateway.networking.k8s.io/gateways/shop/a":  {"gateways.gateway.networking.k8s.io/a in shop", "gateway"},
		"/registry/apiregistration.k8s.io/apiservices/v1.apps": {"apiservices.apiregistration.k8s.io/v1.apps", "apiservice"},
		"/registry/serving.knative.dev/services/shop/web":      {"services.serving.knative.dev/web in shop", "services.serving.knative.dev"},
		"/registry/masterleases/192.0.2.1":                     {},
		"/registry/ranges/servicenodeports":                    {},
		"/registry/health":                                     {},
		"/registry-of-others/pods/a/b":                         {},
		"compact_rev_key":                                      {},
	} {
		t.Run(stored, func(t *testing.T) {
			g := NewWithT(t)
			key, isObject := ParseKey("registry/", []byte(stored))
			if g.Expect(isObject).To(Equal(c.object != "")); !isObject {
				return
			}
			g.Expect(key.Full()).To(Equal(c.object))
			for args, taken := range map[string]bool{c.selectedBy: true, "pods|" + map[bool]string{true: "service|"}[key.Group != ""] + key.Resource + ".other.example|" + key.Resource + "/other": false} {
				for args := range strings.SplitSeq(args, "|") {
					selection, err := Select(strings.Fields(args), "")
					g.Expect(err).NotTo(HaveOccurred())
					g.Expect(selection.Takes(key)).To(Equal(taken), args)
				}
			}
		})
	}
}
