// Package spirv writes IR as SPIR-V for Vulkan 1.2, within what MoltenVK can turn into Metal's language.
//
// It takes two steps. A shader rewrites a program until each instruction has a like one in SPIR-V: it adds
// the entry's index arithmetic and the reports of faults, guards what SPIR-V leaves undefined, and turns
// regions into addresses. A translator then writes the words.
//
// A module has no descriptors. Its one push constant is the address of an abi.Root, after which lie its arguments.
package spirv

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/granary/granary/internal/compiler/ir"
)

// A word is an id or a literal.
type word = uint32

// A section is a run of instructions.
type section []word

func (s *section) add(op opcode, operands ...word) {
	*s = append(append(*s, word(len(operands)+1)<<16|word(op)), operands...)
}

// literal packs text, with a zero after it.
func literal(text string) []word {
	padded := append([]byte(text), 0, 0, 0, 0)
	words := make([]word, len(padded)/4)
	for i := range words {
		words[i] = binary.LittleEndian.Uint32(padded[4*i:])
	}
	return words
}

// A module gathers the sections of one compute shader.
type module struct {
	last         word
	capabilities map[word]bool
	// declared has the ids of types and constants, by their instructions.
	declared                              map[string]word
	glsl                                  word
	interfaces                            []word
	marks, globals, locals, code, helpers section
}

func newModule() *module {
	m := &module{capabilities: map[word]bool{canShader: true, canInt64: true, canAddress: true}, declared: map[string]word{}}
	m.glsl = m.id()
	return m
}

func (m *module) id() word {
	m.last++
	return m.last
}

// once returns the id that declare gave for this key.
func (m *module) once(key string, declare func(id word)) word {
	id, ok := m.declared[key]
	if !ok {
		id = m.id()
		m.declared[key] = id
		declare(id)
	}
	return id
}

func (m *module) typ(op opcode, operands ...word) word {
	return m.once(fmt.Sprint(op, operands), func(id word) { m.globals.add(op, append([]word{id}, operands...)...) })
}

// scalar returns the type in which a t is held. Integers have no sign, and the short ones are extended to 32 bits.
func (m *module) scalar(t ir.Type) word {
	switch t {
	case ir.Bool:
		return m.typ(opTypeBool)
	case ir.F64:
		m.capabilities[canFloat64] = true
		fallthrough
	case ir.F32:
		return m.typ(opTypeFloat, word(t.Width()))
	}
	return m.typ(opTypeInt, max(32, word(t.Width())), 0)
}

func (m *module) constant(t ir.Type, bits uint64) word {
	op, operands := opConstant, []word{word(bits), word(bits >> 32)}[:(t.Size()+3)/4]
	if t == ir.Bool {
		op, operands = opConstantFalse-opcode(bits), nil
	}
	typ := m.scalar(t)
	return m.once(fmt.Sprint(op, typ, operands), func(id word) { m.globals.add(op, append([]word{typ, id}, operands...)...) })
}

func (m *module) number(n word) word { return m.constant(ir.U32, uint64(n)) }

// block returns a struct of one member, which has the given marks.
func (m *module) block(member word, marks ...word) word {
	return m.once(fmt.Sprint("block", member, marks), func(id word) {
		m.globals.add(opTypeStruct, id, member)
		m.marks.add(opDecorate, id, markBlock)
		m.marks.add(opMemberDecorate, id, 0, markOffset, 0)
		for _, mark := range marks {
			m.marks.add(opMemberDecorate, id, 0, mark)
		}
	})
}

func (m *module) variable(class, typ word) word {
	pointer, id := m.typ(opTypePointer, class, typ), m.id()
	if class == inFunction {
		m.locals.add(opVariable, pointer, id, class)
	} else {
		m.globals.add(opVariable, pointer, id, class)
		m.interfaces = append(m.interfaces, id)
	}
	return id
}

// do appends an instruction that has a result.
func (m *module) do(op opcode, typ word, operands ...word) word {
	id := m.id()
	m.code.add(op, append([]word{typ, id}, operands...)...)
	return id
}

// function returns a helper of one block, which body writes the first time that it is asked for.
func (m *module) function(name string, result word, types []word, body func(parameters []word) word) word {
	return m.once("function "+name, func(id word) {
		caller := m.code
		m.code = m.helpers
		m.code.add(opFunction, result, id, 0, m.typ(opTypeFunction, append([]word{result}, types...)...))
		var parameters []word
		for _, typ := range types {
			parameters = append(parameters, m.do(opFunctionParameter, typ))
		}
		m.code.add(opLabel, m.id())
		value := body(parameters)
		m.code.add(opReturnValue, value)
		m.code.add(opFunctionEnd)
		m.code, m.helpers = caller, m.code
	})
}

// bytes returns the whole module, whose entry has the code so far.
func (m *module) bytes(manifest Manifest) string {
	void := m.typ(opTypeVoid)
	signature, main, first := m.typ(opTypeFunction, void), m.id(), m.id()
	out := section{magic, version, 0, m.id(), 0}
	for _, capability := range slices.Sorted(maps.Keys(m.capabilities)) {
		out.add(opCapability, capability)
	}
	out.add(opExtInstImport, append([]word{m.glsl}, literal("GLSL.std.450")...)...)
	out.add(opMemoryModel, modelAddresses, modelGLSL450)
	out.add(opEntryPoint, slices.Concat([]word{modelCompute, main}, literal(Entry), m.interfaces)...)
	out.add(opExecutionMode, main, modeLocalSize, word(manifest.Threads), 1, 1)
	out = slices.Concat(out, manifest.notes(), m.marks, m.globals, m.helpers)
	out.add(opFunction, void, main, 0, signature)
	out.add(opLabel, first)
	out = slices.Concat(out, m.locals, m.code)
	out.add(opReturn)
	out.add(opFunctionEnd)
	text, _ := binary.Append(nil, binary.LittleEndian, []word(out)) // words have a fixed size
	return string(text)
}
