package objects

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/pkg/errors"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/install"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsv1beta1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	cbor "k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
	"k8s.io/apiserver/pkg/storage/value"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	clientgo "k8s.io/client-go/kubernetes/scheme"

	"github.com/capi-etcd/cluster-api-provider-etcd/internal/changes"
)

// A stored value that begins with none of these is JSON.
var (
	encryptedPrefix = []byte("k8s:enc:")
	protobufPrefix  = []byte("k8s\x00")
	cborPrefix      = []byte{0xd9, 0xd9, 0xf7}
)

var builtIn = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgo.AddToScheme(scheme))
	install.Install(scheme)
	return scheme
})

func storedWithoutGroup(group string) bool {
	return group != apiextensions.GroupName && builtIn().IsGroupRegistered(group)
}

// KeyOf names an object that the API serves as ParseKey would.
func KeyOf(resource schema.GroupResource, namespace, name string) Key {
	if storedWithoutGroup(resource.Group) {
		resource.Group = ""
	}
	return Key{Group: resource.Group, Resource: resource.Resource, Namespace: namespace, Name: name}
}

// Decoder turns stored values into objects. The zero value has no keys.
type Decoder struct {
	transformers map[schema.GroupResource]value.Transformer
}

// NewDecoder takes the API server's EncryptionConfiguration. A KMS provider works where its socket is, until ctx ends.
func NewDecoder(ctx context.Context, encryptionConfigPath string) (Decoder, error) {
	// Data that was written with KMS v1 stays so, though an API server needs leave to go on with it.
	if err := utilfeature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{string(features.KMSv1): true}); err != nil {
		return Decoder{}, err
	}
	config, err := encryptionconfig.LoadEncryptionConfig(ctx, encryptionConfigPath, false, "kubectl-etcd")
	if err != nil {
		return Decoder{}, err
	}
	return Decoder{config.Transformers}, nil
}

// Decode returns an error that completes "it cannot be read:", and holds nothing of the value.
func (d Decoder) Decode(ctx context.Context, row changes.Row) (*unstructured.Unstructured, error) {
	object, err := d.decrypt(ctx, row)
	if err == nil {
		object.SetResourceVersion(strconv.FormatInt(row.Revision, 10))
	}
	return object, err
}

// decrypt tries the providers of every resource, since a key does not tell a built-in one's group.
func (d Decoder) decrypt(ctx context.Context, row changes.Row) (*unstructured.Unstructured, error) {
	if !bytes.HasPrefix(row.Value, encryptedPrefix) {
		return decode(row.Value)
	}
	for _, transformer := range d.transformers {
		if plain, _, err := transformer.TransformFromStorage(ctx, bytes.Clone(row.Value), value.DefaultContext(row.Key)); err == nil {
			if object, err := decode(plain); err == nil {
				return object, nil
			}
		}
	}
	// The prefix is k8s:enc:PROVIDER:VERSION:NAME:
	provider := append(bytes.SplitN(row.Value[:min(len(row.Value), 256)], []byte(":"), 6), nil, nil, nil)
	with := fmt.Sprintf("it is encrypted at rest with the %.16s key %.64q", provider[2], provider[4])
	if d.transformers == nil {
		return nil, errors.New(with + ": pass the API server's file as --encryption-config")
	}
	return nil, errors.New(with + ", and nothing in --encryption-config decrypts it")
}

func decode(stored []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	var err error
	switch {
	case bytes.HasPrefix(stored, protobufPrefix):
		typed, kind, decodeErr := protobuf.NewSerializer(builtIn(), builtIn()).Decode(stored, nil, nil)
		if runtime.IsNotRegisteredError(decodeErr) {
			return nil, errors.Errorf("this release of the plugin does not know the kind %s of %s", kind.Kind, kind.GroupVersion())
		} else if err = decodeErr; err == nil {
			object, err = fromTyped(typed, *kind)
		}
	case bytes.HasPrefix(stored, cborPrefix):
		err = cbor.Unmarshal(stored, &object.Object)
	default:
		err = object.UnmarshalJSON(stored)
	}
	if err == nil && object.GroupVersionKind().GroupVersion() == apiextensionsv1beta1.SchemeGroupVersion {
		object, err = servedDefinition(object)
	}
	if err != nil || object.GetKind() == "" {
		return nil, errors.New("its value is not a Kubernetes object")
	}
	return object, nil
}

func fromTyped(typed runtime.Object, kind schema.GroupVersionKind) (*unstructured.Unstructured, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(kind)
	return object, err
}

// servedDefinition converts a CustomResourceDefinition, which is still stored in a version that is no longer served.
func servedDefinition(object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	var (
		stored   apiextensionsv1beta1.CustomResourceDefinition
		internal apiextensions.CustomResourceDefinition
		served   apiextensionsv1.CustomResourceDefinition
	)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored); err != nil {
		return nil, err
	}
	builtIn().Default(&stored)
	if err := builtIn().Convert(&stored, &internal, nil); err != nil {
		return nil, err
	}
	if err := builtIn().Convert(&internal, &served, nil); err != nil {
		return nil, err
	}
	return fromTyped(&served, apiextensionsv1.SchemeGroupVersion.WithKind(object.GetKind()))
}
