package offline

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
	"google.golang.org/protobuf/encoding/protowire"
)

// The parts of etcd's log format that lead to the commit index. etcd's own reader would double the agent's size.
const (
	recordTypeField, recordCRCField, recordDataField = 1, 2, 3
	stateRecord, crcRecord                           = 3, 4
	commitField                                      = 3

	headerBytes = 8
	sectorBytes = 512
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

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

// committedIn takes the last state that matches its checksum. Damage before that state cannot change the answer,
// and damage after it may hide a later one.
func committedIn(path string) (uint64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}

	var (
		index  uint64
		damage error
	)
	for records := (recordReader{from: bufio.NewReaderSize(file, 256<<10), size: info.Size()}); ; {
		switch kind, data, err := records.next(); {
		case errors.Is(err, io.EOF) && damage != nil:
			return 0, damage
		case errors.Is(err, io.EOF):
			return index, nil
		case errors.Is(err, errChecksum):
			damage = errors.Errorf("%s is damaged: restore from a snapshot, or from another member", filepath.Base(path))
		case err != nil:
			return 0, err
		case kind == stateRecord:
			commit, _ := protowire.ConsumeVarint(field(data, commitField))
			index, damage = max(index, commit), nil
		}
	}
}

var errChecksum = errors.New("the record does not match its checksum")

// recordReader reads one segment.
type recordReader struct {
	from         io.Reader
	offset, size int64
	// crc is the last record's, from which that of the next goes on.
	crc    uint32
	buffer []byte
}

// next returns io.EOF where etcd would end the log: at the zeros of the unused part, or at a write that a power loss
// left unfinished. The data is valid until the next call.
func (r *recordReader) next() (kind uint64, data []byte, err error) {
	var header [headerBytes]byte
	if err := r.read(header[:]); err != nil {
		return 0, nil, err
	}
	// The low 56 bits are the length. Records are padded to 8 bytes.
	length := int64(binary.LittleEndian.Uint64(header[:]) << 8 >> 8)
	start, padded := r.offset, (length+7)&^7
	if length == 0 || padded > r.size-start {
		return 0, nil, io.EOF
	}
	r.buffer = slices.Grow(r.buffer[:0], int(padded))[:padded]
	if err := r.read(r.buffer); err != nil {
		return 0, nil, err
	}

	record := r.buffer[:length]
	kind, _ = protowire.ConsumeVarint(field(record, recordTypeField))
	stated, _ := protowire.ConsumeVarint(field(record, recordCRCField))
	data, _ = protowire.ConsumeBytes(field(record, recordDataField))
	computed := crc32.Update(r.crc, castagnoli, data)
	r.crc = uint32(stated)
	switch {
	case kind == crcRecord, kind != 0 && computed == r.crc:
		return kind, data, nil
	case hasUnwrittenSector(r.buffer, start):
		return 0, nil, io.EOF
	}
	return 0, nil, errChecksum
}

func (r *recordReader) read(into []byte) error {
	n, err := io.ReadFull(r.from, into)
	r.offset += int64(n)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// hasUnwrittenSector tells whether a record that begins at offset has only zeros in one of its disk sectors.
func hasUnwrittenSector(record []byte, offset int64) bool {
	for n := sectorBytes - int(offset%sectorBytes); len(record) > 0; n = sectorBytes {
		n = min(n, len(record))
		if len(bytes.TrimLeft(record[:n], "\x00")) == 0 {
			return true
		}
		record = record[n:]
	}
	return false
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
