package controlplane

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	kubeadmv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func endpointsOf(config *kubeadmv1.KubeadmConfig) []string {
	return config.Spec.ClusterConfiguration.Etcd.External.Endpoints
}

// configLog holds the endpoints of every control-plane Machine that a namespace has had, however briefly.
type configLog struct {
	lock  sync.Mutex
	names sets.Set[string]
	lists [][]string
}

func (c cluster) logConfigs() *configLog {
	c.t.Helper()
	before := &kubeadmv1.KubeadmConfigList{}
	c.Expect(c.names(before)).To(BeEmpty())
	watcher, err := watchtools.NewRetryWatcherWithContext(c.ctx, before.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, from metav1.ListOptions) (watch.Interface, error) {
			return c.Lab.Client.Watch(ctx, &kubeadmv1.KubeadmConfigList{}, client.InNamespace(c.Namespace), &client.ListOptions{Raw: &from})
		},
	})
	c.must(err)
	log := &configLog{names: sets.New[string]()}
	go func() {
		for event := range watcher.ResultChan() {
			log.note(event.Object)
		}
	}()
	return log
}

func (l *configLog) note(object runtime.Object) {
	l.lock.Lock()
	defer l.lock.Unlock()
	if config, ok := object.(*kubeadmv1.KubeadmConfig); ok && !l.names.Has(config.Name) {
		l.names.Insert(config.Name)
		l.lists = append(l.lists, endpointsOf(config))
	}
}

// all has one list for each Machine, oldest first.
func (l *configLog) all() [][]string {
	l.lock.Lock()
	defer l.lock.Unlock()
	return slices.Clone(l.lists)
}

// expectMachinesWith asserts what the control plane's Machines have been given so far, one list for each.
func (c cluster) expectMachinesWith(lists ...[]string) {
	c.t.Helper()
	c.Eventually(func() int { return len(c.configs.all()) }).Should(BeNumerically(">=", len(lists)))
	c.Expect(c.configs.all()).To(HaveExactElements(lists), "the endpoints of every control-plane Machine so far")
}

// witness watches members leave etcd. It trusts etcd, the KubeadmConfigs and the API servers, and not the provider.
type witness struct {
	stop func()

	lock sync.Mutex
	// staying are the client URLs of the watched members that etcd listed last time.
	staying sets.Set[string]
	early   []string
}

// witnessRemovals watches the members that etcd has now.
func (c cluster) witnessRemovals() *witness {
	c.t.Helper()
	w := &witness{}
	c.Eventually(func() error {
		urls, err := c.memberURLs()
		w.staying = sets.New(urls...)
		return err
	}).Should(Succeed())
	ctx, cancel := context.WithCancel(c.ctx)
	var running sync.WaitGroup
	w.stop = func() { cancel(); running.Wait() }
	running.Go(func() { wait.UntilWithContext(ctx, func(ctx context.Context) { w.look(ctx, c) }, time.Second) })
	c.t.Cleanup(w.stop)
	return w
}

// look asks etcd first, so that a client that it finds afterwards has outlived the member for certain.
func (w *witness) look(ctx context.Context, c cluster) {
	members, err := c.memberURLs()
	configs := &kubeadmv1.KubeadmConfigList{}
	if err != nil || c.Lab.Client.List(ctx, configs, client.InNamespace(c.Namespace)) != nil {
		return
	}
	clients := map[string][]string{}
	for i := range configs.Items {
		clients["the KubeadmConfig "+configs.Items[i].Name] = endpointsOf(&configs.Items[i])
	}
	for _, server := range c.apiServers() {
		clients["the API server on "+server.Machine] = server.Endpoints
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	for url := range w.staying.Difference(sets.New(members...)) {
		w.staying.Delete(url)
		for _, name := range slices.Sorted(maps.Keys(clients)) {
			if slices.Contains(clients[name], url) {
				w.early = append(w.early, fmt.Sprintf("%s left while %s listed it", url, name))
			}
		}
	}
}

func (w *witness) remaining() []string {
	w.lock.Lock()
	defer w.lock.Unlock()
	return sets.List(w.staying)
}

// expectAllLeftUnlisted waits until every watched member has left, and asserts that no client listed it then.
func (c cluster) expectAllLeftUnlisted(w *witness) {
	c.t.Helper()
	c.Eventually(w.remaining).Should(BeEmpty())
	w.stop()
	c.Expect(w.early).To(BeEmpty())
}
