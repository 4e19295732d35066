package ir

// Op is an operation. Each has a row in table.
type Op uint8

// Leaves belong to no body: they can be used anywhere.
const (
	// Const is the value Bits.
	Const Op = iota
	// Arg is the value at offset Bits of the argument block.
	Arg
	// The queries take a dimension in Bits.
	Size
	Global
	Local
	Group
	// LocalIndex is the work-item's dense index in its group of GroupLen.
	LocalIndex
	GroupLen
	// First and Last bound the global indexes that a guard is asked about.
	First
	Last
	endLeaves
)

// Arithmetic is total and has no effect, so it may be run where its result is
// not needed. Integers wrap. The checks that Go makes are separate Checks.
const (
	Add Op = endLeaves + iota
	Sub
	Mul
	Div // an integer divided by 0 is 0
	Rem // likewise
	Neg
	And
	Or
	Xor
	Not
	Shl // the count has the value's type and is less than its width
	Shr
	Min // integers only
	Max
	Eq
	Ne
	Lt
	Le
	Select  // condition, then, else
	Convert // float to integer saturates, and NaN gives 0
	Bitcast
	Sqrt
	Abs
	Floor
	Ceil
	Trunc
	RoundEven
	FMA
	OnesCount
	LeadingZeros
	MulHigh
	// Hardware(which, x, portable) is portable or, on a device that has it, the
	// hardware's approximation to HardwareFunctions[which] of x.
	Hardware
	// Slope(value, x, k) is value, whose derivative is to be k times that of x. If value is an integer it has
	// the bits of x, and k is the ID of the Site that took them. Only package derive meets it, and removes it.
	Slope
	endArithmetic
)

// The rest depends on where it stands.
const (
	// Counter(value, first, bound, step) is value, in a loop that runs it from
	// first towards bound in the Direction in Bits.
	Counter Op = endArithmetic + iota
	// Any is true when its argument is true in some lane.
	Any
	Get // of Var
	Set // of Var, to its argument
	// Load(offset), Store(offset, value) and Atomic(offset, operands...) reach
	// Region at an offset in bytes. Until pointers are resolved, Region may be
	// nil and a Ref is the last argument; in lanes, a mask may be.
	// The Bits of a Load or a Store may be Relaxed or Mapped.
	Load
	Store
	Atomic // the AtomicKind is in Bits
	// Check(ok, a, b) faults at Site, reporting a and b, unless ok.
	Check
	// Poll ends the work-item if the launch has been stopped. In a ring's handler
	// it spends a step of the budget and, if it has a Site, faults there when
	// none is left.
	Poll
	// Send(key words...) starts a message to the handle in Bits or, with no
	// arguments, a publication. Its result is the offset at which to store the
	// value. It may fault at Site. Only handlers have it.
	Send
	// Delete deletes the actor when its handler returns.
	Delete
	// InTurn is true where one thread runs a group, and so does what is uniform only once.
	// It is answered before any optimisation.
	InTurn
	// HasSubgroups is true where the hardware runs each SubgroupSize work-items of a group, in the order of
	// LocalIndex, as a subgroup. It is answered with InTurn, and only then is there a Shuffle or a Ballot.
	HasSubgroups
	// Shuffle(value, from) is the value of the subgroup's work-item from%SubgroupSize, or any number if there is none.
	// Like a Barrier, it is reached by the whole group. Unlike one, it orders no access.
	Shuffle
	// Ballot(vote) has a bit for each work-item of the subgroup that votes true. It is reached as a Shuffle is.
	Ballot
	Barrier
	// Clear zeroes a shared Region, with a barrier before and after.
	Clear
	// The next five are only in the kernel of rings, and only where its target asks for them.
	// Offset(ref, bytes) is a Ref to a later place in a region. It is for dialects whose Refs are addresses, and cannot be resolved.
	Offset
	// Prefetch(offset) is an access that asks the cache for a line, and may be out of bounds.
	Prefetch
	// Pause eases a loop that polls.
	Pause
	// Rarely is its argument, which is seldom true.
	Rarely
	// Vote is a Barrier that is true when its argument is in some work-item of the group.
	Vote
	If
	Block
	// Loop repeats its body until a Break leaves it. Its Site is its Go loop.
	Loop
	// Break goes to the end of the enclosing Block or Loop that has its Label.
	Break
	endOps
)

// SubgroupSize is kernels.SubgroupSize.
const SubgroupSize = 32

// HardwareFunctions are the functions of kmath that GPUs approximate in float32.
var HardwareFunctions = []string{"Exp", "Exp2", "Log", "Log2", "Sin", "Cos", "Rsqrt"}

// IsLeaf reports whether op belongs to no body.
func (op Op) IsLeaf() bool { return op < endLeaves }

// IsArithmetic reports whether op's result follows from its arguments alone.
func (op Op) IsArithmetic() bool { return endLeaves <= op && op < endArithmetic }

// IsAccess reports whether op reaches into a Region.
func (op Op) IsAccess() bool { return op == Load || op == Store || op == Atomic || op == Prefetch }

// IsCollective reports whether a whole group must reach op together.
func (op Op) IsCollective() bool {
	return op == Shuffle || op == Ballot || op == Barrier || op == Clear || op == Vote
}

// IsConstruct reports whether op has a body.
func (op Op) IsConstruct() bool { return op == If || op == Block || op == Loop }

// Rerun is the Bits of a Check that reports nothing, and needs no Site. If it fails, the work-item and any others in its
// lanes are run again, one by one and with all their checks. So the fault is the same however they ran.
const Rerun = 1

// The Bits of a Load or a Store of a word that others use meanwhile. Such an access is made each time, does not
// tear, and need not order any other. Only the kernel of rings has them.
const (
	// Relaxed loads a U32 that other work-items change with atomics.
	Relaxed = 1 + iota
	// Mapped loads or stores a U64 that the host uses.
	Mapped
)

// Direction is how a Counter relates to its bound.
type Direction = uint64

// The directions. The step is added on the way up and subtracted on the way down.
const (
	Below Direction = iota
	UpTo
	Above
	DownTo
)

// AtomicKind is what an Atomic does. All but AtomicStore return the old value.
type AtomicKind = uint64

// The atomic operations. AtomicCompareSwap takes the expected value, then the new.
const (
	AtomicLoad AtomicKind = iota
	AtomicStore
	AtomicAdd
	AtomicMin
	AtomicMax
	AtomicAnd
	AtomicOr
	AtomicSwap
	AtomicCompareSwap
)
