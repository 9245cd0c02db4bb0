package aws_test

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/pkg/errors"

	"github.com/capi-etcd/cluster-api-provider-etcd/test/lab"
)

const (
	region  = "eu-west-1"
	sshKey  = "ops"
	imageID = "ami-00000000000000001"
)

var credentials = aws.Credentials{AccessKeyID: "lab", SecretAccessKey: "lab"}

// images holds what the provider looks for by default: its project's Ubuntu for the Machine's Kubernetes version.
const images = `[{
	"ami_id": "` + imageID + `", "name": "capa-ami-ubuntu-24.04-` + kubernetesVersion + `-1", "owner_id": "819546954734", "description": "",
	"public": true, "state": "available", "architecture": "x86_64", "virtualization_type": "hvm",
	"root_device_type": "ebs", "root_device_name": "/dev/sda1"
}]`

// account is moto. It is asked without the SDK's client for EC2, which would add minutes to every vet and lint.
type account struct{ url string }

// startAccount makes what the provider's manual has its users make: an SSH key and the instance profiles.
func startAccount(t *testing.T, l *lab.Lab) *account {
	t.Helper()
	dir, address := t.TempDir(), l.FreeAddress()
	host, port, err := net.SplitHostPort(address)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "images.json"), []byte(images), 0o644))
	cmd := exec.Command(*motoServer, "--host", host, "--port", port)
	cmd.Env = []string{
		"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "MOTO_AMIS_PATH=" + filepath.Join(dir, "images.json"),
		"MOTO_ENABLE_AMI_VALIDATION=true", "MOTO_ENABLE_KEYPAIR_VALIDATION=true", "MOTO_EC2_ENABLE_INSTANCE_TYPE_VALIDATION=true",
	}
	process, err := l.Run("moto", cmd)
	must(t, err)
	a, ctx := &account{url: "http://" + address}, bounded(t)
	must(t, process.Await(ctx, func() error { return a.query(ctx, ec2, "CreateKeyPair", url.Values{"KeyName": {sshKey}}, &struct{}{}) }))
	for _, role := range []string{"nodes", "control-plane"} {
		profile := url.Values{"InstanceProfileName": {role + ".cluster-api-provider-aws.sigs.k8s.io"}}
		must(t, a.query(ctx, iam, "CreateInstanceProfile", profile, &struct{}{}))
	}
	return a
}

// service is one that speaks AWS's query protocol.
type service struct{ name, version string }

var (
	ec2           = service{"ec2", "2016-11-15"}
	iam           = service{"iam", "2010-05-08"}
	loadBalancing = service{"elasticloadbalancing", "2015-12-01"}
)

func (a *account) query(ctx context.Context, s service, action string, form url.Values, reply any) error {
	form.Set("Action", action)
	form.Set("Version", s.version)
	body, err := a.post(ctx, s.name, http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, form.Encode())
	if err != nil {
		return errors.WithMessage(err, action)
	}
	return errors.Wrap(xml.Unmarshal(body, reply), action)
}

// post signs the request, because moto tells the service and the region from the signature.
func (a *account) post(ctx context.Context, service string, header http.Header, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, strings.NewReader(body))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	request.Header = header
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), service, region, time.Now()); err != nil {
		return nil, errors.WithStack(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return nil, errors.Errorf("%s: %s", response.Status, reply)
	}
	return reply, errors.WithStack(err)
}

type instance struct {
	ID      string   `xml:"instanceId"`
	Image   string   `xml:"imageId"`
	Zone    string   `xml:"placement>availabilityZone"`
	Address string   `xml:"privateIpAddress"`
	Groups  []string `xml:"networkInterfaceSet>item>groupSet>item>groupId"`
}

// instances lists all of a cluster's that run.
func (a *account) instances(ctx context.Context, c *lab.Cluster) ([]instance, error) {
	var reply struct {
		Instances []instance `xml:"reservationSet>item>instancesSet>item"`
	}
	err := a.query(ctx, ec2, "DescribeInstances", url.Values{
		"Filter.1.Name": {"tag:sigs.k8s.io/cluster-api-provider-aws/cluster/" + c.Name}, "Filter.1.Value.1": {"owned"},
		"Filter.2.Name": {"instance-state-name"}, "Filter.2.Value.1": {"running"},
	}, &reply)
	return reply.Instances, err
}

func (a *account) userData(ctx context.Context, i instance) ([]byte, error) {
	var reply struct {
		Encoded string `xml:"userData>value"`
	}
	if err := a.query(ctx, ec2, "DescribeInstanceAttribute", url.Values{"InstanceId": {i.ID}, "Attribute": {"userData"}}, &reply); err != nil {
		return nil, err
	}
	data, err := base64.StdEncoding.DecodeString(reply.Encoded)
	return data, errors.WithStack(err)
}

type securityGroup struct {
	ID    string `xml:"groupId"`
	Name  string `xml:"groupName"`
	Rules []struct {
		Protocol string   `xml:"ipProtocol"`
		From     int      `xml:"fromPort"`
		To       int      `xml:"toPort"`
		Groups   []string `xml:"groups>item>groupId"`
		IPv4     []string `xml:"ipRanges>item>cidrIp"`
		IPv6     []string `xml:"ipv6Ranges>item>cidrIpv6"`
	} `xml:"ipPermissions>item"`
}

func (a *account) securityGroups(ctx context.Context) (map[string]securityGroup, error) {
	var reply struct {
		Groups []securityGroup `xml:"securityGroupInfo>item"`
	}
	err := a.query(ctx, ec2, "DescribeSecurityGroups", url.Values{}, &reply)
	byID := map[string]securityGroup{}
	for _, group := range reply.Groups {
		byID[group.ID] = group
	}
	return byID, err
}

type loadBalancer struct {
	ARN     string `xml:"LoadBalancerArn"`
	DNSName string `xml:"DNSName"`
	VPC     string `xml:"VpcId"`
}

func (a *account) loadBalancers(ctx context.Context) ([]loadBalancer, error) {
	var reply struct {
		Balancers []loadBalancer `xml:"DescribeLoadBalancersResult>LoadBalancers>member"`
	}
	err := a.query(ctx, loadBalancing, "DescribeLoadBalancers", url.Values{}, &reply)
	return reply.Balancers, err
}

// addSpareListener gives a load balancer a first target group, on an unused port. For one that has none, moto answers
// DescribeTargetGroups with an error where the provider expects an empty list.
func (a *account) addSpareListener(ctx context.Context, balancer loadBalancer) error {
	var created struct {
		ARN string `xml:"CreateTargetGroupResult>TargetGroups>member>TargetGroupArn"`
	}
	group := url.Values{"Name": {balancer.VPC}, "VpcId": {balancer.VPC}, "Protocol": {"TCP"}, "Port": {"9"}}
	if err := a.query(ctx, loadBalancing, "CreateTargetGroup", group, &created); err != nil {
		return err
	}
	return a.query(ctx, loadBalancing, "CreateListener", url.Values{
		"LoadBalancerArn": {balancer.ARN}, "Protocol": {"TCP"}, "Port": {"9"},
		"DefaultActions.member.1.Type": {"forward"}, "DefaultActions.member.1.TargetGroupArn": {created.ARN},
	}, &struct{}{})
}

type targetGroup struct {
	Port     int    `xml:"Port"`
	Protocol string `xml:"HealthCheckProtocol"`
	Path     string `xml:"HealthCheckPath"`
}

func (a *account) targetGroups(ctx context.Context, balancer loadBalancer) ([]targetGroup, error) {
	var reply struct {
		Groups []targetGroup `xml:"DescribeTargetGroupsResult>TargetGroups>member"`
	}
	err := a.query(ctx, loadBalancing, "DescribeTargetGroups", url.Values{"LoadBalancerArn": {balancer.ARN}}, &reply)
	return reply.Groups, err
}

func (a *account) secret(ctx context.Context, name string) ([]byte, error) {
	header := http.Header{"Content-Type": {"application/x-amz-json-1.1"}, "X-Amz-Target": {"secretsmanager.GetSecretValue"}}
	body, err := a.post(ctx, "secretsmanager", header, fmt.Sprintf(`{"SecretId": %q}`, name))
	if err != nil {
		return nil, err
	}
	var reply struct{ SecretBinary []byte }
	err = json.Unmarshal(body, &reply)
	return reply.SecretBinary, errors.WithStack(err)
}
