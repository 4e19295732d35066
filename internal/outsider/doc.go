// Package outsider tests Granary as another module sees it: a program with kernels
// and a ring of its own uses nodes of the stock binary, which have none of its code.
package outsider
