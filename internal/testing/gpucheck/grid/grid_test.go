package grid

import "testing"

func init() { addFlags() }

func TestGrid(t *testing.T) { test(t) }
