package launch

// A Handler is a ring's Instance on its way through generated code. It has no
// exported field or method, so that users can reach nothing through it.
type Handler struct{ instance *Instance }

// HandlerOf seals an instance.
func HandlerOf(in *Instance) Handler { return Handler{in} }

// InstanceOf undoes HandlerOf.
func InstanceOf(h Handler) *Instance { return h.instance }
