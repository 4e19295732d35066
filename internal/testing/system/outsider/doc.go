// Package outsider tests Granary as those outside the checkout get it: the archive
// of "make dist" with its files for deployment, and the module from a git URL.
package outsider
