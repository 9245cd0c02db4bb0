package lab_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
	labv1 "github.com/capi-etcd/cluster-api-provider-etcd/test/lab/api"
	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab/host"
)

var shared *lab.Lab

func TestMain(m *testing.M) {
	lab.Isolate()
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	var err error
	shared, err = lab.Start(ctx)
	cancel()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	code := m.Run()
	if code != 0 {
		shared.Keep()
	}
	if err := shared.Close(); err != nil {
		fmt.Println(err)
		code = 1
	}
	os.Exit(code)
}

// fixture is a Cluster with plain Machines. No manager runs.
type fixture struct {
	*WithT
	*lab.Cluster
	ctx context.Context //nolint:containedctx // It is the test's own.
}

func newFixture(t *testing.T, l *lab.Lab) fixture {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	g := NewWithT(t)
	cluster, err := l.CreateCluster(ctx, lab.ClusterOptions{FailureDomains: []string{"a", "b"}})
	g.Expect(err).NotTo(HaveOccurred())
	return fixture{WithT: g, Cluster: cluster, ctx: ctx}
}

func (f fixture) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.Namespace, Name: name}
}

func (f fixture) addMachine(name string, spec labv1.LabMachineSpec, userData string) {
	f.Expect(f.Lab.Create(f.ctx,
		&corev1.Secret{ObjectMeta: f.meta(name), StringData: map[string]string{"value": userData}},
		&labv1.LabMachine{ObjectMeta: f.meta(name), Spec: spec},
		&clusterv1.Machine{ObjectMeta: f.meta(name), Spec: clusterv1.MachineSpec{
			ClusterName:       f.Name,
			Bootstrap:         clusterv1.Bootstrap{DataSecretName: &name},
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{APIGroup: labv1.GroupVersion.Group, Kind: "LabMachine", Name: name},
		}})).To(Succeed())
}

func (f fixture) host(name string) (h *host.Host) {
	f.Eventually(func() (err error) { h, err = f.Host(f.ctx, name); return err }).Should(Succeed())
	return h
}

func (f fixture) labMachine(name string) *labv1.LabMachine {
	machine := &labv1.LabMachine{}
	f.Expect(f.Lab.Client.Get(f.ctx, f.Key(name), machine)).To(Succeed())
	return machine
}

// addresses polls what Cluster API has copied to the Machine.
func (f fixture) addresses(name string) func() ([]string, error) {
	return func() (addresses []string, err error) {
		machine := &clusterv1.Machine{}
		err = f.Lab.Client.Get(f.ctx, f.Key(name), machine)
		for _, address := range machine.Status.Addresses {
			addresses = append(addresses, address.Address)
		}
		return addresses, err
	}
}

func (f fixture) awaitGone(object client.Object) {
	f.Eventually(func() error { return f.Lab.Client.Get(f.ctx, client.ObjectKeyFromObject(object), object) }).
		Should(MatchError(apierrors.IsNotFound, "NotFound"))
}

const noUserData = "#cloud-config\n"

func TestFailureDomainsReachTheCluster(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared)
	domains := func() ([]clusterv1.FailureDomain, error) {
		cluster := &clusterv1.Cluster{}
		err := shared.Client.Get(f.ctx, f.Key(f.Name), cluster)
		return cluster.Status.FailureDomains, err
	}
	f.Eventually(domains).Should(HaveExactElements(HaveField("Name", "a"), HaveField("Name", "b")))
	f.Expect(lab.Update(f.ctx, f.Cluster, f.Name, func(c *labv1.LabCluster) { c.Spec.FailureDomains = []string{"c"} })).To(Succeed())
	f.Eventually(domains).Should(HaveExactElements(HaveField("Name", "c")))
}

func TestPoolReusesAnAddressOnceItsHostIsDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared)
	f.addMachine("first", labv1.LabMachineSpec{AddressPoolSize: 1, Deletion: labv1.DeletionHangs}, noUserData)
	first := f.host("first")
	f.Eventually(f.addresses("first")).Should(ConsistOf(first.Address().String()))

	machine := &clusterv1.Machine{ObjectMeta: f.meta("first")}
	f.Expect(shared.Client.Delete(f.ctx, machine)).To(Succeed())
	f.Eventually(func() *metav1.Time { return f.labMachine("first").DeletionTimestamp }).ShouldNot(BeNil())
	f.addMachine("second", labv1.LabMachineSpec{AddressPoolSize: 1, Boot: labv1.NeverBoots}, noUserData)
	f.Eventually(func() []metav1.Condition { return f.labMachine("second").Status.Conditions }).
		Should(ConsistOf(HaveField("Message", host.ErrPoolExhausted.Error())))

	f.Expect(lab.Update(f.ctx, f.Cluster, "first", func(m *labv1.LabMachine) { m.Spec.Deletion = "" })).To(Succeed())
	f.awaitGone(machine)
	f.Expect(f.host("second").Address()).To(Equal(first.Address()))
	f.Expect(f.host("second").UpAt()).To(BeZero())
	f.Expect(first.UpAt()).NotTo(BeZero())
}

func TestAddressesChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared)
	f.addMachine("many", labv1.LabMachineSpec{Network: labv1.ExtraAddresses}, noUserData)
	f.addMachine("dhcp", labv1.LabMachineSpec{}, noUserData)

	f.Eventually(f.addresses("many")).Should(HaveLen(4))
	order, err := f.addresses("many")()
	f.Expect(err).NotTo(HaveOccurred())
	f.Eventually(f.addresses("many")).Should(And(ConsistOf(order), Not(Equal(order))))

	h := f.host("dhcp")
	before := h.Address()
	f.Expect(h.ChangeAddress()).To(Succeed())
	f.Expect(h.Address()).NotTo(Equal(before))
	f.Eventually(f.addresses("dhcp")).Should(ConsistOf(h.Address().String()))
}

func TestDiscardLeavesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, shared)
	f.addMachine("a", labv1.LabMachineSpec{}, noUserData)
	h := f.host("a")
	f.Expect(f.Discard(f.ctx)).To(Succeed())
	f.Expect(h.PowerOn()).To(MatchError(ContainSubstring("destroyed")))
	f.awaitGone(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
}

func TestHostOutlivesAMove(t *testing.T) {
	t.Parallel()
	target := newFixture(t, shared)
	sibling, err := shared.StartSibling(target.ctx)
	target.Expect(err).NotTo(HaveOccurred())
	source := newFixture(t, sibling)
	source.addMachine("a", labv1.LabMachineSpec{}, noUserData)
	h := source.host("a")

	target.addMachine("a", source.labMachine("a").Spec, noUserData)
	source.Expect(lab.Update(source.ctx, source.Cluster, "a", func(m *labv1.LabMachine) {
		m.Annotations = map[string]string{"clusterctl.cluster.x-k8s.io/delete-for-move": ""}
	})).To(Succeed())
	source.Expect(sibling.Client.Delete(source.ctx, source.labMachine("a"))).To(Succeed())
	source.awaitGone(&labv1.LabMachine{ObjectMeta: source.meta("a")})
	source.Expect(sibling.Close()).To(Succeed())

	target.Expect(target.host("a")).To(BeIdenticalTo(h))
	target.Eventually(target.addresses("a")).Should(ConsistOf(h.Address().String()))
}
