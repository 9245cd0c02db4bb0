package plan

import "time"

// perGiB is the time that a database of that size adds to a timeout. Below a gibibyte it adds none.
func perGiB(allowance time.Duration, size int64) time.Duration {
	const largest = 64 // a member's word on its size must not make a timeout endless
	return allowance * time.Duration(min(max(size, 0)>>30, largest))
}

// ReadTime is how much longer it may take to read a whole database of that size once, from a slow disk.
func ReadTime(size int64) time.Duration { return perGiB(time.Minute, size) }

// size is that of the largest database of any member that answers.
func (c *cluster) size() (largest int64) {
	for _, s := range c.participants {
		largest = max(largest, s.probe.Size)
	}
	return largest
}
