package vulkan_test

import (
	"testing"

	"github.com/granary/granary/devicetest"
)

func TestConformance(t *testing.T) {
	devicetest.Run(t, "vulkan")
}
