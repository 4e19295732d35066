package launch

// A Script is the Kernel of a Call that stands for several launches. The Call's
// Args are the slices that it works on. Package script makes and runs one.
type Script struct {
	// Params describes each of the Call's Args.
	Params []ScriptParam
	// Body is a func(*script.Run) error.
	Body any
	// Transparent is set if a derivative may follow the script's launches one by one. That needs them to have
	// the same results on every device, and to keep floats as floats. Otherwise Rule is a *script.Rule, or nil.
	Transparent bool
	Rule        any
}

// A ScriptParam says what a script does to a slice. One that is written and not
// read is written in full.
type ScriptParam struct {
	Name          string
	Read, Written bool
}
