package grains

import (
	"fmt"

	"github.com/granary/granary/internal/cluster/naming"
)

// NeedsMemory places a shard of the kind only on a device that had at least so
// many bytes free when its node last reported. It reserves nothing.
func NeedsMemory(bytes int64) Option {
	return Option{func(k *Kind) error {
		if k.memory = max(k.memory, bytes); bytes < 1 {
			return fmt.Errorf("NeedsMemory(%d) is out of range: want at least 1", bytes)
		}
		return nil
	}}
}

// NeedsLabel places the kind only on nodes whose configuration gives a label
// this value. Give it once for each label.
func NeedsLabel(name, value string) Option {
	return Option{func(k *Kind) error {
		if other, twice := k.labels[name]; twice && other != value {
			return fmt.Errorf("no node can have label %q as both %q and %q: need only one", name, other, value)
		}
		if k.labels == nil {
			k.labels = make(map[string]string)
		}
		k.labels[name] = value
		return naming.CheckLabels(k.labels)
	}}
}
