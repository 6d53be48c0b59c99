#include "textflag.h"

// These routines take 64 bytes from each plane in a round, with AVX-512 and GFNI.

// zipOrder takes bytes in turn from the low halves of two registers.
DATA zipOrder<>+0(SB)/8, $0x4303420241014000
DATA zipOrder<>+8(SB)/8, $0x4707460645054404
DATA zipOrder<>+16(SB)/8, $0x4b0b4a0a49094808
DATA zipOrder<>+24(SB)/8, $0x4f0f4e0e4d0d4c0c
DATA zipOrder<>+32(SB)/8, $0x5313521251115010
DATA zipOrder<>+40(SB)/8, $0x5717561655155414
DATA zipOrder<>+48(SB)/8, $0x5b1b5a1a59195818
DATA zipOrder<>+56(SB)/8, $0x5f1f5e1e5d1d5c1c
GLOBL zipOrder<>(SB), RODATA|NOPTR, $64

#define ARGUMENTS \
	MOVQ         dst+0(FP), DI       \
	MOVQ         planes+8(FP), SI    \
	MOVQ         stride+16(FP), DX   \
	MOVQ         count+24(FP), CX    \
	LEAQ         (DX)(DX*2), BX      \
	VMOVDQU64    zipOrder<>(SB), Z16 \
	MOVL         $32, AX             \
	VPBROADCASTB AX, Z17             \
	VPADDB       Z16, Z17, Z17

#define LOAD4(base, a, b, c, d) \
	VMOVDQU64 (base), a       \
	VMOVDQU64 (base)(DX*1), b \
	VMOVDQU64 (base)(DX*2), c \
	VMOVDQU64 (base)(BX*1), d

// ZIP interleaves the bytes of a and b. The first half goes to a, and the second to b.
#define ZIP(a, b) \
	VMOVDQA64 Z17, Z8   \
	VPERMI2B  b, a, Z8  \
	VPERMT2B  b, Z16, a \
	VMOVDQA64 Z8, b

// ZIP4 interleaves the bytes of four registers in place.
#define ZIP4(a, b, c, d) \
	ZIP(a, c) \
	ZIP(b, d) \
	ZIP(a, b) \
	ZIP(c, d)

// func interleave4AVX512(dst, planes *byte, stride, count int)
TEXT ·interleave4AVX512(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	LOAD4(SI, Z0, Z1, Z2, Z3)
	ZIP4(Z0, Z1, Z2, Z3)
	VMOVDQU64 Z0, (DI)
	VMOVDQU64 Z1, 64(DI)
	VMOVDQU64 Z2, 128(DI)
	VMOVDQU64 Z3, 192(DI)
	ADDQ      $64, SI
	ADDQ      $256, DI
	SUBQ      $64, CX
	JNZ       round
	VZEROUPPER
	RET

// STORE_TRANSPOSED multiplies the identity by each 8×8 matrix of bits in z. The
// instruction counts a matrix's rows from the last, and transposes it.
#define STORE_TRANSPOSED(z, offset) \
	VGF2P8AFFINEQB $0, z, Z18, z \
	VMOVDQU64      z, offset(DI)

// func gatherBitsAVX512(dst, planes *byte, stride, count int)
TEXT ·gatherBitsAVX512(SB), NOSPLIT, $0-32
	ARGUMENTS
	MOVQ         $0x8040201008040201, AX
	VPBROADCASTQ AX, Z18

round:
	LEAQ (SI)(DX*4), AX
	LOAD4(SI, Z7, Z6, Z5, Z4)
	LOAD4(AX, Z3, Z2, Z1, Z0)
	ZIP(Z0, Z4)
	ZIP(Z1, Z5)
	ZIP(Z2, Z6)
	ZIP(Z3, Z7)
	ZIP4(Z0, Z1, Z2, Z3)
	ZIP4(Z4, Z5, Z6, Z7)
	STORE_TRANSPOSED(Z0, 0)
	STORE_TRANSPOSED(Z1, 64)
	STORE_TRANSPOSED(Z2, 128)
	STORE_TRANSPOSED(Z3, 192)
	STORE_TRANSPOSED(Z4, 256)
	STORE_TRANSPOSED(Z5, 320)
	STORE_TRANSPOSED(Z6, 384)
	STORE_TRANSPOSED(Z7, 448)
	ADDQ $64, SI
	ADDQ $512, DI
	SUBQ $64, CX
	JNZ  round
	VZEROUPPER
	RET
