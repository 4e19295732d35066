package ring

// A Recipe makes a ring's spec. It has no exported methods, so that the public
// type that embeds it shows nothing of it.
type Recipe struct{ make func() (Spec, error) }

// NewRecipe returns the recipe that calls a function.
func NewRecipe(f func() (Spec, error)) Recipe { return Recipe{f} }

func (r Recipe) follow() (Spec, error) { return r.make() }

// SpecOf returns the spec of whatever embeds a Recipe.
func SpecOf(r interface{ follow() (Spec, error) }) (Spec, error) { return r.follow() }

// HostKey returns a handler's key as the host has it.
func HostKey[K string | uint64](key *Key) (k K) {
	switch p := any(&k).(type) {
	case *uint64:
		*p = key[1]
	case *string:
		*p = key.String()
	}
	return k
}

// SetKeys gives a call its keys.
func SetKeys[K string | uint64](c *Call, keys []K) {
	switch keys := any(keys).(type) {
	case []uint64:
		c.Numbers = keys
	case []string:
		c.Strings = keys
	}
}
