//go:build !(linux && (amd64 || arm64))

package signals

func read(int) (action, bool) { return action{}, false }
func write(int, action)       {}
