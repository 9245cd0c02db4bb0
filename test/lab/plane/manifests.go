package plane

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"path/filepath"

	"github.com/pkg/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadManifests decodes every document of the files that the patterns match. Each pattern must match a file.
func ReadManifests(scheme *runtime.Scheme, patterns ...string) ([]client.Object, error) {
	decoder := serializer.NewCodecFactory(scheme).UniversalDeserializer()
	var objects []client.Object
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		if err != nil || len(paths) == 0 {
			return nil, errors.Errorf("no file matches %s", pattern)
		}
		for _, path := range paths {
			more, err := readManifest(decoder, path)
			if err != nil {
				return nil, errors.Wrapf(err, "reading %s", path)
			}
			objects = append(objects, more...)
		}
	}
	return objects, nil
}

func readManifest(decoder runtime.Decoder, path string) ([]client.Object, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	var objects []client.Object
	for reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err != nil {
			return nil, errors.WithStack(err)
		}
		decoded, kind, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return nil, errors.WithStack(err)
		}
		object, ok := decoded.(client.Object)
		if !ok {
			return nil, errors.Errorf("a %s is not an object", kind.Kind)
		}
		objects = append(objects, object)
	}
}
