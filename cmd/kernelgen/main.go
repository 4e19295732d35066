// Kernelgen checks the functions marked //granary:kernel and writes a typed
// message for each. Add it to a module, and to each package with kernels:
//
//	go get -tool github.com/granary/granary/cmd/kernelgen
//
//	//go:generate go tool kernelgen
//
// Usage:
//
//	go tool kernelgen [-check] [packages]
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/granary/granary/internal/compiler/kernelgen"
)

func main() {
	check := flag.Bool("check", false, "write nothing, and fail if the generated files are not current")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go tool kernelgen [-check] [packages]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := kernelgen.Run(context.Background(), kernelgen.Options{Patterns: flag.Args(), Check: *check}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
