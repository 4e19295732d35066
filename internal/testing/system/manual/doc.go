// Package manual has only tests, which hold the documents to the code: their Go
// compiles, their links lead somewhere, and the tutorial does what it says.
package manual
