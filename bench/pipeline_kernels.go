package main

//granary:func
func scaled(x, by float32) float32 { return x * by }

//granary:func
func shifted(x, by float32) float32 { return x + by }

//granary:func
func rectified(x float32) float32 { return max(x, 0) }

//granary:func
func squared(x float32) float32 { return x * x }

//granary:func
func softened(x float32) float32 { return x / (1 + x) }
