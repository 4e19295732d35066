// Package repeat fills host memory with a pattern.
package repeat

// Fill repeats pattern over dst. An empty pattern means zeros.
func Fill(dst, pattern []byte) {
	if len(pattern) == 0 {
		clear(dst)
		return
	}
	for n := copy(dst, pattern); n < len(dst); {
		n += copy(dst[n:], dst[:n])
	}
}
