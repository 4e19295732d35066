package layout

import "embed"

// Source is this package's, for the compiler, which translates the kernel of rings with it.
//
//go:embed *.go
var Source embed.FS
