// Package python builds the Python package's wheel, installs it outside the checkout, and runs
// its tests there, against real nodes.
package python
