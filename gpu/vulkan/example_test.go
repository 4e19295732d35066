package vulkan_test

import (
	"fmt"

	"github.com/granary/granary/gpu/vulkan"
)

func ExampleBackend() {
	fmt.Println(vulkan.Backend().Name())
	// Output: vulkan
}
