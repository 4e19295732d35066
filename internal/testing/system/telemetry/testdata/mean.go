package main

import "github.com/granary/granary/ringkernel"

//granary:ring
func Mean(_ ringkernel.Context, s *[2]int64, n int64) int64 {
	s[0], s[1] = s[0]+n, s[1]+1
	return s[0] / s[1]
}
