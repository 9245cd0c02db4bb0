package offline

import (
	"bufio"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The parts of etcd's log format that lead to the commit index.
const (
	recordTypeField, recordDataField = 1, 3
	stateRecord                      = 3
	commitField                      = 3
	// maxStateBytes is more than a state record takes.
	maxStateBytes = 128
)

// segments returns the files of the log, newest first.
func segments(dataDir string) ([]string, error) {
	dir := filepath.Join(dataDir, "member/wal")
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if strings.HasSuffix(entry.Name(), ".wal") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fs.ErrNotExist
	}
	return paths, err
}

// Modified returns when the member last wrote to its log, or zero if it has none.
func Modified(dataDir string) time.Time {
	if paths, err := segments(dataDir); err == nil {
		if info, err := os.Stat(paths[0]); err == nil {
			return info.ModTime().UTC().Truncate(time.Second)
		}
	}
	return time.Time{}
}

// committed returns the highest index that the log records as committed.
func committed(dataDir string) (uint64, error) {
	paths, err := segments(dataDir)
	if err != nil {
		return 0, err
	}
	for _, path := range paths {
		if index, err := committedIn(path); index > 0 || err != nil {
			return index, err
		}
	}
	return 0, nil
}

func committedIn(path string) (uint64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()

	var index uint64
	for frames := bufio.NewReaderSize(file, 256<<10); ; {
		record, err := nextRecord(frames)
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // Neither is ever wrapped.
			return index, nil
		}
		if err != nil {
			return 0, err
		}
		if kind, _ := protowire.ConsumeVarint(field(record, recordTypeField)); kind == stateRecord {
			state, _ := protowire.ConsumeBytes(field(record, recordDataField))
			commit, _ := protowire.ConsumeVarint(field(state, commitField))
			index = max(index, commit)
		}
	}
}

// nextRecord returns nil for a record that is too large to be a state. The unused part of a segment is zeros.
func nextRecord(frames *bufio.Reader) ([]byte, error) {
	var header [8]byte
	if _, err := io.ReadFull(frames, header[:]); err != nil {
		return nil, err
	}
	// The low 56 bits are the length. Records are padded to 8 bytes.
	length := int(binary.LittleEndian.Uint64(header[:]) << 8 >> 8)
	padded := (length + 7) &^ 7
	switch {
	case length == 0:
		return nil, io.EOF
	case length > maxStateBytes:
		_, err := frames.Discard(padded)
		return nil, err
	}
	record := make([]byte, padded)
	_, err := io.ReadFull(frames, record)
	return record[:length], err
}

// field returns the encoded value of a message's field, or nil.
func field(message []byte, wanted protowire.Number) []byte {
	for {
		number, kind, tagBytes := protowire.ConsumeTag(message)
		if tagBytes < 0 {
			return nil
		}
		message = message[tagBytes:]
		valueBytes := protowire.ConsumeFieldValue(number, kind, message)
		if valueBytes < 0 {
			return nil
		}
		if number == wanted {
			return message[:valueBytes]
		}
		message = message[valueBytes:]
	}
}
