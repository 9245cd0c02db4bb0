package plane

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// StopControllers leaves only etcd and the API server running, for good. Cluster API's webhooks go with it,
// and so do the versions of its kinds that need converting.
func (p *Plane) StopControllers(ctx context.Context) error {
	for _, kind := range []client.Object{&admissionv1.MutatingWebhookConfiguration{}, &admissionv1.ValidatingWebhookConfiguration{}} {
		if err := p.Client.DeleteAllOf(ctx, kind); err != nil {
			return errors.WithStack(err)
		}
	}
	var crds apiextensionsv1.CustomResourceDefinitionList
	if err := p.Client.List(ctx, &crds); err != nil {
		return errors.WithStack(err)
	}
	for _, crd := range crds.Items {
		if len(crd.Spec.Versions) == 1 {
			continue
		}
		crd.Spec.Conversion = nil
		crd.Spec.Versions = slices.DeleteFunc(crd.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Storage })
		if err := p.Client.Update(ctx, &crd); err != nil {
			return errors.WithStack(err)
		}
	}
	p.lock.Lock()
	defer p.lock.Unlock()
	const servers = 2 // etcd and the API server are the first to run
	for _, process := range p.processes[servers:] {
		process.Kill()
	}
	return nil
}
