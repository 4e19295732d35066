package ir

import "fmt"

// A row says all that is known of an operation, but for its meaning, which is Eval's.
type row struct {
	name string
	// The typing rule. In args and result, tied stands for one type of the
	// class throughout, and free for any type of it.
	class  class
	args   []Type
	result Type

	traits trait
	cost   int
	// c is an infix operator of C or, with the trait called, a function of the preludes.
	c string
}

const (
	tied Type = Ref + 1 + iota
	free
)

// A class is a set of types.
type class uint16

const (
	bools    class = 1 << Bool
	words    class = 1<<U32 | 1<<U64
	integers class = 1<<I8 | 1<<I16 | 1<<I32 | 1<<I64 | 1<<U8 | 1<<U16 | words
	floats   class = 1<<F32 | 1<<F64
	numbers        = integers | floats
	values         = numbers | bools | 1<<Ref
)

func (c class) has(t Type) bool { return c&(1<<t) != 0 }

type trait uint8

const (
	commutes trait = 1 << iota
	effect
	called
	// dimension marks a query that has one in Bits.
	dimension
)

var (
	one   = []Type{tied}
	two   = []Type{tied, tied}
	three = []Type{tied, tied, tied}
)

// table has a row for each Op. Arguments whose number varies are left out: a Ref,
// a mask, an atomic's operands and a key's words.
var table = [endOps]row{
	Const:      {"const", values, nil, tied, 0, 0, ""},
	Arg:        {"arg", values, nil, tied, 0, 0, ""},
	Size:       {"size", 0, nil, I64, dimension, 0, ""},
	Global:     {"global", 0, nil, I64, dimension, 0, ""},
	Local:      {"local", 0, nil, I64, dimension, 0, ""},
	Group:      {"group", 0, nil, I64, dimension, 0, ""},
	LocalIndex: {"local_index", 0, nil, I64, 0, 0, ""},
	GroupLen:   {"group_len", 0, nil, I64, 0, 0, ""},
	First:      {"first", 0, nil, I64, dimension, 0, ""},
	Last:       {"last", 0, nil, I64, dimension, 0, ""},

	Add:          {"add", numbers, two, tied, commutes, 1, "+"},
	Sub:          {"sub", numbers, two, tied, 0, 1, "-"},
	Mul:          {"mul", numbers, two, tied, commutes, 1, "*"},
	Div:          {"div", numbers, two, tied, 0, 16, "/"},
	Rem:          {"rem", integers, two, tied, 0, 16, "%"},
	Neg:          {"neg", numbers, one, tied, 0, 1, ""},
	And:          {"and", integers | bools, two, tied, commutes, 1, "&"},
	Or:           {"or", integers | bools, two, tied, commutes, 1, "|"},
	Xor:          {"xor", integers | bools, two, tied, commutes, 1, "^"},
	Not:          {"not", integers | bools, one, tied, 0, 1, ""},
	Shl:          {"shl", integers, two, tied, 0, 1, "<<"},
	Shr:          {"shr", integers, two, tied, 0, 1, ">>"},
	Min:          {"min", integers, two, tied, commutes, 1, ""},
	Max:          {"max", integers, two, tied, commutes, 1, ""},
	Eq:           {"eq", values, two, Bool, commutes, 1, "=="},
	Ne:           {"ne", values, two, Bool, commutes, 1, "!="},
	Lt:           {"lt", numbers, two, Bool, 0, 1, "<"},
	Le:           {"le", numbers, two, Bool, 0, 1, "<="},
	Select:       {"select", values, []Type{Bool, tied, tied}, tied, 0, 1, ""},
	Convert:      {"convert", numbers | bools, []Type{free}, tied, 0, 1, ""},
	Bitcast:      {"bitcast", floats | words, []Type{free}, tied, 0, 0, ""},
	Sqrt:         {"sqrt", floats, one, tied, called, 16, "sqrt"},
	Abs:          {"abs", floats, one, tied, called, 1, "abs"},
	Floor:        {"floor", floats, one, tied, called, 1, "floor"},
	Ceil:         {"ceil", floats, one, tied, called, 1, "ceil"},
	Trunc:        {"trunc", floats, one, tied, called, 1, "trunc"},
	RoundEven:    {"round_even", floats, one, tied, called, 1, "round_even"},
	FMA:          {"fma", floats, three, tied, called, 1, "fma"},
	OnesCount:    {"ones_count", words, one, tied, called, 1, "ones_count"},
	LeadingZeros: {"leading_zeros", words, one, tied, called, 1, "leading_zeros"},
	MulHigh:      {"mul_high", 1 << U64, two, tied, called | commutes, 1, "mul_high"},
	Hardware:     {"hardware", 0, []Type{I64, F32, F32}, F32, 0, 1, ""},
	Slope:        {"slope", numbers, []Type{tied, free, free}, tied, 0, 0, ""},

	Counter: {"counter", integers, []Type{tied, tied, tied, tied}, tied, 0, 0, ""},
	Any:     {"any", 0, []Type{Bool}, Bool, 0, 1, ""},
	Get:     {"get", values, nil, tied, 0, 0, ""},
	Set:     {"set", values, one, Void, 0, 0, ""},
	Load:    {"load", values, []Type{I64}, tied, 0, 1, ""},
	Store:   {"store", values, []Type{I64, tied}, Void, effect, 1, ""},
	Atomic:  {"atomic", words | floats | 1<<I32 | 1<<I64, []Type{I64}, tied, effect, 1, ""},
	Check:   {"check", 0, []Type{Bool, I64, I64}, Void, effect, 1, ""},
	Poll:    {"poll", 1<<Void | bools, nil, tied, effect, 1, ""},
	Send:    {"send", 0, nil, I64, effect, 1, ""},
	Delete:  {"delete", 0, nil, Void, effect, 1, ""},
	Barrier: {"barrier", 0, nil, Void, effect, 1, ""},
	Clear:   {"clear", 0, nil, Void, effect, 1, ""},
	If:      {"if", 0, []Type{Bool}, Void, 0, 1, ""},
	Block:   {"block", 0, nil, Void, 0, 1, ""},
	Loop:    {"loop", 0, nil, Void, effect, 1, ""},
	Break:   {"break", 0, nil, Void, effect, 1, ""},

	InTurn:       {"in_turn", 0, nil, Bool, 0, 0, ""},
	HasSubgroups: {"has_subgroups", 0, nil, Bool, 0, 0, ""},
	Shuffle:      {"shuffle", 0, []Type{U32, U32}, U32, called, 1, "shuffle"},
	Ballot:       {"ballot", 0, []Type{Bool}, U32, called, 1, "ballot"},

	Offset:   {"offset", 0, []Type{Ref, I64}, Ref, 0, 1, ""},
	Prefetch: {"prefetch", 0, []Type{I64}, Void, effect, 1, ""},
	Pause:    {"pause", 0, nil, Void, effect, 1, ""},
	Rarely:   {"rarely", 0, []Type{Bool}, Bool, 0, 0, ""},
	Vote:     {"vote", 0, []Type{Bool}, Bool, effect, 1, ""},
}

// atomics has a row for each AtomicKind.
var atomics = [...]struct {
	name     string
	operands int
}{
	AtomicLoad: {"load", 0}, AtomicStore: {"store", 1}, AtomicAdd: {"add", 1}, AtomicMin: {"min", 1}, AtomicMax: {"max", 1},
	AtomicAnd: {"and", 1}, AtomicOr: {"or", 1}, AtomicSwap: {"swap", 1}, AtomicCompareSwap: {"compare_swap", 2},
}

// AtomicName returns the name of an atomic operation, as in "compare_swap".
func AtomicName(kind AtomicKind) string { return atomics[kind].name }

func (op Op) hasRow() bool { return op < endOps && table[op].name != "" }

func (op Op) is(t trait) bool { return table[op].traits&t != 0 }

func (op Op) String() string {
	if !op.hasRow() {
		return fmt.Sprint("op", uint8(op))
	}
	return table[op].name
}

// Commutes reports whether op's two arguments may change places. Of floats, that
// may change which NaN results.
func (op Op) Commutes() bool { return op.is(commutes) }

// HasEffect reports whether op must run though nothing uses its result. A Loop
// has one, since it may never end. A Set, an If and a Block matter only for what
// reads or lies in them.
func (op Op) HasEffect() bool { return op.is(effect) }

// Cost is a rough time for op, in additions.
func (op Op) Cost() int { return table[op].cost }

// Infix returns op's binary operator in C, or "". What C leaves undefined is the caller's care.
func (op Op) Infix() string {
	if op.is(called) {
		return ""
	}
	return table[op].c
}

// Function returns the name under which the preludes define op for each type, as
// in "sqrt" for f32_sqrt, or "".
func (op Op) Function() string {
	if op.is(called) {
		return table[op].c
	}
	return ""
}
