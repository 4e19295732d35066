package ram

import "sync"

// caches has a *func() for each.
var caches sync.Map

// WhenShort has release called whenever memory is short, until stop. It gives up what is kept
// only for reuse, so that nothing is refused for want of that.
func WhenShort(release func()) (stop func()) {
	caches.Store(&release, nil)
	return func() { caches.Delete(&release) }
}

func releaseCaches() {
	for release := range caches.Range {
		(*release.(*func()))()
	}
}
