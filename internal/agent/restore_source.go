package agent

import (
	"encoding/json"

	"github.com/pkg/errors"
)

// RestoreSource is the data that a RestoreRequest starts from.
type RestoreSource int

// The sources.
const (
	// SentSnapshot comes with the request.
	SentSnapshot RestoreSource = iota
	// OwnData is the host's, which must be fenced under the request's Token.
	OwnData
)

// restoreRequestV1 has the keys of a RestoreRequest, and none of its methods.
type restoreRequestV1 RestoreRequest

// source is how version 1 of the protocol, and the agent's record of a restore, tell the sources apart.
func (r restoreRequestV1) source() RestoreSource {
	if r.Size == 0 {
		return OwnData
	}
	return SentSnapshot
}

// MarshalJSON writes a size of zero for OwnData. It fails for a request that an agent would take for another source.
func (r RestoreRequest) MarshalJSON() ([]byte, error) {
	v1 := restoreRequestV1(r)
	if v1.source() != r.Source {
		return nil, errors.Errorf("a restore from source %d cannot have a size of %d", r.Source, r.Size)
	}
	return json.Marshal(v1)
}

// UnmarshalJSON sets Source from the size.
func (r *RestoreRequest) UnmarshalJSON(text []byte) error {
	var v1 restoreRequestV1
	if err := json.Unmarshal(text, &v1); err != nil {
		return err
	}
	v1.Source = v1.source()
	*r = RestoreRequest(v1)
	return nil
}
