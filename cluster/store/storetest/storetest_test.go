package storetest_test

import (
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/granary/granary/cluster/store"
	"github.com/granary/granary/cluster/store/storetest"
	"github.com/granary/granary/internal/testing/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestSQLite(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		url := "sqlite:" + filepath.Join(t.TempDir(), "odd ?#%20 name", "s.db")
		return func() (store.Store, error) { return store.Open(t.Context(), url) }
	})
}

func TestPostgres(t *testing.T) {
	server := testenv.StartPostgres(t)
	storetest.Run(t, func(t *testing.T) func() (store.Store, error) {
		url := server.NewDatabase()
		return func() (store.Store, error) { return store.Open(t.Context(), url) }
	})
}
