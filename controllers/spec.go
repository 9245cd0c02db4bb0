package controllers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/ptr"

	bootstrapv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/bootstrap/v1beta1"
	etcdv1 "github.com/capi-etcd/cluster-api-provider-etcd/api/v1beta1"
	"github.com/capi-etcd/cluster-api-provider-etcd/bootstrap"
	"github.com/capi-etcd/cluster-api-provider-etcd/internal/plan"
)

const (
	defaultUnhealthySeconds = 150
	defaultJoinSeconds      = 1200
	defaultDrainSeconds     = 60
	// retryInterval is what one of the healthcheck-retries stands for.
	retryInterval = 30 * time.Second
)

// spec applies the defaults that depend on other fields and objects.
func (p *pass) spec() plan.Spec {
	spec, b := &p.etcd.Spec, p.blueprint()
	replicas := ptr.Deref(spec.Replicas, 1)
	unhealthyTimeout, _ := unhealthyTimeout(p.etcd)
	domains, missingDomains := p.failureDomains()
	return plan.Spec{
		Cluster:          p.clusterName,
		Replicas:         int(replicas),
		MaxSurge:         int(ptr.Deref(spec.Rollout.MaxSurge, replicas)),
		Version:          spec.EtcdadmConfigSpec.Normalized().CloudInitConfig.Version,
		Revision:         revision(b),
		Settings:         p.settings().Digest(),
		Defragment:       spec.Maintenance.Defragmentation != etcdv1.NoDefragmentation,
		StableEndpoints:  b.stableEndpoints,
		Drain:            time.Duration(ptr.Deref(spec.Network.DrainSeconds, defaultDrainSeconds)) * time.Second,
		FailureDomains:   domains,
		DomainsListed:    spec.MachineTemplate.FailureDomains != nil,
		MissingDomains:   missingDomains,
		UnhealthyTimeout: unhealthyTimeout,
		JoinTimeout:      joinTimeout(p.etcd),
		Handover:         p.handover(),
		Fault:            p.specFault(),
	}
}

func (p *pass) specFault() plan.Notice {
	if named := p.etcd.ClusterName(); named != p.clusterName {
		return notice(reasonInvalidSpec, fmt.Sprintf("spec.clusterName, or the cluster-name label, names %s, but the Machines belong to the Cluster %s and cannot move. Name that one.", named, p.clusterName))
	}
	check := &p.memory.spec
	if check.generation != p.etcd.Generation {
		*check = specCheck{generation: p.etcd.Generation, fault: checkSpec(&p.etcd.Spec)}
	}
	return cmp.Or(check.fault, p.memory.template.fault)
}

// specCheck remembers checkSpec's verdict, which parses the users' Jinja and unpacks their files.
type specCheck struct {
	generation int64
	fault      plan.Notice
}

func checkSpec(spec *etcdv1.EtcdadmClusterSpec) plan.Notice {
	if err := bootstrap.Check(spec.EtcdadmConfigSpec); err != nil {
		return notice(reasonInvalidSpec, "spec.etcdadmConfigSpec."+err.Error())
	}
	if err := checkMetadata(spec.MachineTemplate.Metadata); err != nil {
		return notice(reasonInvalidSpec, err.Error())
	}
	for _, endpoint := range spec.Network.StableEndpoints {
		if hostOf(endpoint) == "" {
			return notice(reasonInvalidSpec, fmt.Sprintf("spec.network.stableEndpoints: %s cannot go into a certificate. Use https://host:port with a DNS name or an IP address.", endpoint))
		}
	}
	return plan.Notice{}
}

// revision hashes what a Machine is made from. Its input is a stored format: if the hash of an
// existing spec changed, upgrading the provider would replace every Machine.
func revision(b blueprint) string {
	text, err := json.Marshal(struct {
		Template string                        `json:"template"`
		Config   bootstrapv1.EtcdadmConfigSpec `json:"config"`
		Stable   []string                      `json:"stableEndpoints,omitempty"`
	}{b.template.GroupVersionKind().GroupKind().String() + "/" + b.template.Name, b.config.Normalized(), b.stableEndpoints})
	utilruntime.Must(err)
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// hostRevision leaves out what a host can change in place.
func hostRevision(b blueprint) string {
	b.config.CloudInitConfig.Version, b.config.CloudInitConfig.EtcdReleaseURL, b.config.CloudInitConfig.EtcdReleaseSHA256 = "", "", ""
	b.config.ExtraArgs, b.config.CipherSuites = nil, ""
	return revision(b)
}

func joinTimeout(etcd *etcdv1.EtcdadmCluster) time.Duration {
	return time.Duration(ptr.Deref(etcd.Spec.Remediation.JoinTimeoutSeconds, defaultJoinSeconds)) * time.Second
}

// unhealthyTimeout also says if the annotation that overrides it cannot be read.
func unhealthyTimeout(etcd *etcdv1.EtcdadmCluster) (time.Duration, plan.Notice) {
	timeout := time.Duration(ptr.Deref(etcd.Spec.Remediation.UnhealthyTimeoutSeconds, defaultUnhealthySeconds)) * time.Second
	text, set := etcd.Annotations[etcdv1.HealthCheckRetriesAnnotation]
	if !set {
		return timeout, plan.Notice{}
	}
	retries, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return timeout, notice(reasonInvalidAnnotation, fmt.Sprintf("The annotation %s is %.32q, so a timeout of %s applies. Use a whole number from 0 to 65535, or remove it.",
			etcdv1.HealthCheckRetriesAnnotation, text, timeout))
	}
	return time.Duration(retries) * retryInterval, plan.Notice{}
}
