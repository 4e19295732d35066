package storetest_test

import (
	"path/filepath"
	"testing"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/cluster/store/storetest"
)

// Each rule gets an empty store, which it may open several times.
func ExampleRun() {
	// The body of a test.
	_ = func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
			url := "sqlite:" + filepath.Join(t.TempDir(), "state.db")
			return func() (store.Store, error) { return store.Open(t.Context(), url) }
		})
	}
}
