package aws_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

// testRefusedSubnet pins etcd's hosts to the subnet of one zone, while their Machines are spread over three.
func testRefusedSubnet(t *testing.T, m *management) {
	const zone = region + "b"
	g := NewWithT(t)
	c, manifest := m.generate(t, "pinned")
	subnet := "      subnet: {filters: [{name: 'tag:Name', values: [pinned-subnet-private-" + zone + "]}]}"
	m.create(t, c, insertBefore(t, manifest, "      instanceType: m6i.large", subnet))

	t.Log("Status:", awaitProgress(t, c, MatchRegexp(`subnet "subnet-\w+" availability zone "%s" does not match failure domain "%s[ac]"`, zone, region)))

	output(t, m.command("kubectl", "patch", "etcdadmcluster", c.EtcdName, "-n", c.Namespace, "--type=merge",
		"-p", `{"spec": {"machineTemplate": {"failureDomains": ["`+zone+`"]}}}`))
	g.Expect(m.awaitHosts(t, c)).To(HaveEach(HaveField("Zone", zone)))
}
