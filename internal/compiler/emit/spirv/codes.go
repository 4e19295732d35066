package spirv

// An opcode is that of an instruction. These, and the numbers below, are from Khronos's
// specifications of SPIR-V and of GLSL.std.450.
type opcode uint16

const (
	opSourceExtension       opcode = 4
	opExtInstImport         opcode = 11
	opExtInst               opcode = 12
	opMemoryModel           opcode = 14
	opEntryPoint            opcode = 15
	opExecutionMode         opcode = 16
	opCapability            opcode = 17
	opTypeVoid              opcode = 19
	opTypeBool              opcode = 20
	opTypeInt               opcode = 21
	opTypeFloat             opcode = 22
	opTypeVector            opcode = 23
	opTypeArray             opcode = 28
	opTypeStruct            opcode = 30
	opTypePointer           opcode = 32
	opTypeFunction          opcode = 33
	opConstantTrue          opcode = 41
	opConstantFalse         opcode = 42
	opConstant              opcode = 43
	opSpecConstantFalse     opcode = 49
	opFunction              opcode = 54
	opFunctionParameter     opcode = 55
	opFunctionEnd           opcode = 56
	opFunctionCall          opcode = 57
	opVariable              opcode = 59
	opLoad                  opcode = 61
	opStore                 opcode = 62
	opAccessChain           opcode = 65
	opDecorate              opcode = 71
	opMemberDecorate        opcode = 72
	opCompositeExtract      opcode = 81
	opConvertFToU           opcode = 109
	opConvertFToS           opcode = 110
	opConvertSToF           opcode = 111
	opConvertUToF           opcode = 112
	opUConvert              opcode = 113
	opSConvert              opcode = 114
	opFConvert              opcode = 115
	opConvertUToPtr         opcode = 120
	opBitcast               opcode = 124
	opFNegate               opcode = 127
	opIAdd                  opcode = 128
	opFAdd                  opcode = 129
	opISub                  opcode = 130
	opFSub                  opcode = 131
	opIMul                  opcode = 132
	opFMul                  opcode = 133
	opUDiv                  opcode = 134
	opSDiv                  opcode = 135
	opFDiv                  opcode = 136
	opLogicalEqual          opcode = 164
	opLogicalNotEqual       opcode = 165
	opLogicalOr             opcode = 166
	opLogicalAnd            opcode = 167
	opLogicalNot            opcode = 168
	opSelect                opcode = 169
	opIEqual                opcode = 170
	opINotEqual             opcode = 171
	opULessThan             opcode = 176
	opSLessThan             opcode = 177
	opULessThanEqual        opcode = 178
	opSLessThanEqual        opcode = 179
	opFOrdEqual             opcode = 180
	opFUnordNotEqual        opcode = 183
	opFOrdLessThan          opcode = 184
	opFOrdLessThanEqual     opcode = 188
	opShiftRightLogical     opcode = 194
	opShiftRightArithmetic  opcode = 195
	opShiftLeftLogical      opcode = 196
	opBitwiseOr             opcode = 197
	opBitwiseXor            opcode = 198
	opBitwiseAnd            opcode = 199
	opNot                   opcode = 200
	opBitCount              opcode = 205
	opControlBarrier        opcode = 224
	opMemoryBarrier         opcode = 225
	opAtomicLoad            opcode = 227
	opAtomicStore           opcode = 228
	opAtomicExchange        opcode = 229
	opAtomicCompareExchange opcode = 230
	opAtomicIAdd            opcode = 234
	opAtomicSMin            opcode = 236
	opAtomicUMin            opcode = 237
	opAtomicSMax            opcode = 238
	opAtomicUMax            opcode = 239
	opAtomicAnd             opcode = 240
	opAtomicOr              opcode = 241
	opLoopMerge             opcode = 246
	opSelectionMerge        opcode = 247
	opLabel                 opcode = 248
	opBranch                opcode = 249
	opBranchConditional     opcode = 250
	opReturn                opcode = 253
	opReturnValue           opcode = 254
)

const (
	magic = 0x07230203
	// version is 1.5, which Vulkan 1.2 takes.
	version     = 0x00010500
	headerWords = 5

	canShader, canFloat64, canInt64, canInt64Atomics = 1, 10, 11, 12
	canStore16, canStore8, canAddress                = 4433, 4448, 5347
	canKeepDenormals, canKeepSpecials, canRoundEven  = 4464, 4466, 4467

	modeLocalSize                                      = 17
	modeKeepDenormals, modeKeepSpecials, modeRoundEven = 4459, 4461, 4462

	modelCompute, modelAddresses, modelGLSL450 = 5, 5348, 1

	inInput, inWorkgroup, inFunction, inPushConstant, inBuffer = 1, 4, 7, 9, 5349

	markSpecID, markBlock, markBuiltIn, markRestrict, markAliased, markCoherent = 1, 2, 11, 19, 20, 23
	markVolatile, markNonWritable, markOffset, markNoContraction                = 21, 24, 35, 42

	builtInGroup, builtInLocalIndex = 26, 29

	scopeDevice, scopeWorkgroup = 1, 2
	// orderAll acquires and releases both buffers and a group's memory.
	orderNone, orderAll = 0, 0x8 | 0x40 | 0x100
	accessAligned       = 2

	glslRoundEven, glslTrunc, glslAbs, glslFloor, glslCeil, glslSqrt = 2, 3, 4, 8, 9, 31
	glslUMin, glslSMin, glslUMax, glslSMax, glslFMA, glslHighestBit  = 38, 39, 41, 42, 50, 75
)

// glslHardware has the instruction for each of ir.HardwareFunctions.
var glslHardware = map[string]word{"Exp": 27, "Exp2": 29, "Log": 28, "Log2": 30, "Sin": 13, "Cos": 14, "Rsqrt": 32}
