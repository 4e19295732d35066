package hip_test

import (
	"context"
	"fmt"
	"log"

	"github.com/granary/granary/gpu/hip"
)

// On a machine with no card, the error says what is missing.
func ExampleBackend() {
	backend := hip.Backend()
	devices, err := backend.Devices(context.Background())
	if err != nil {
		log.Print(err)
	}
	for _, d := range devices {
		log.Printf("%s: %s, architecture %s", d.ID, d.Name, d.Capability)
	}
	fmt.Println(backend.Name())
	// Output: hip
}
