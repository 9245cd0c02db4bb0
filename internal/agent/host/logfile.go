package host

import (
	"os"
	"path/filepath"
)

const maxLogBytes = 8 << 20

// boundedLog appends to a file, and moves it to path.1 when it is full. It drops what it cannot write, since a full
// disk must not stop the program whose output it takes.
type boundedLog struct {
	path string
	file *os.File
	size int64
}

func (l *boundedLog) Write(p []byte) (int, error) {
	if l.file != nil && l.size >= maxLogBytes {
		l.close()
		if os.Rename(l.path, l.path+".1") != nil {
			_ = os.Remove(l.path)
		}
	}
	if l.file == nil {
		l.open()
	}
	if l.file != nil {
		n, _ := l.file.Write(p)
		l.size += int64(n)
	}
	return len(p), nil
}

func (l *boundedLog) open() {
	_ = os.MkdirAll(filepath.Dir(l.path), 0o755)
	l.size = 0
	if info, err := os.Stat(l.path); err == nil {
		l.size = info.Size()
	}
	l.file, _ = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}

func (l *boundedLog) close() {
	if l.file != nil {
		_ = l.file.Close()
		l.file = nil
	}
}
