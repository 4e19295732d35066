package pipeline

import "fmt"

// guard runs the user's code for a goroutine of ours, where the user could not
// recover from a panic. Nothing stops runtime.Goexit, which t.Fatal calls, so the
// code gets a goroutine of its own to end.
func guard(what string, run func() error) error {
	outcome := make(chan error)
	go func() {
		var err error
		returned := false
		defer func() {
			if reason := recover(); reason != nil {
				err = fmt.Errorf("%s panicked: %v", what, reason)
			} else if !returned {
				err = fmt.Errorf("%s called runtime.Goexit; it must return", what)
			}
			outcome <- err
		}()
		err, returned = run(), true
	}()
	return <-outcome
}
