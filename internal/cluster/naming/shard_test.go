package naming

import (
	"testing"
)

func TestShardOfNeverChanges(t *testing.T) {
	// XXH64 of the empty string is 0xef46db3751d8e999.
	if got := ShardOf("k", 256, "").Name + " " + ShardOf("k", 0, "key").Name; got != "153 key" {
		t.Errorf("got %s", got)
	}
}
