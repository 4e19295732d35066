package device

// AgeFailures makes the device's past failures look very old.
func (d *Device) AgeFailures() { d.mailbox.Send(ageFailures{}) }

type ageFailures struct{}

func (ageFailures) deliver(s *Supervisor) { clear(s.failures) }
