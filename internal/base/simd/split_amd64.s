#include "textflag.h"

// These orders put the like bytes of a register's elements side by side.
DATA order4<>+0(SB)/8, $0x0d0905010c080400
DATA order4<>+8(SB)/8, $0x0f0b07030e0a0602
GLOBL order4<>(SB), RODATA|NOPTR, $16

DATA order8<>+0(SB)/8, $0x0b030a0209010800
DATA order8<>+8(SB)/8, $0x0f070e060d050c04
GLOBL order8<>(SB), RODATA|NOPTR, $16

#define ARGUMENTS \
	MOVQ planes+0(FP), DI  \
	MOVQ src+8(FP), SI     \
	MOVQ stride+16(FP), DX \
	MOVQ count+24(FP), CX  \
	LEAQ (DX)(DX*2), BX

#define LOAD(offset, x) \
	VMOVDQU offset(SI), x \
	VPSHUFB X15, x, x

// STORE4 writes 8 bytes to each of four planes. Double word i of a and of b
// belong to plane i.
#define STORE4(a, b, base) \
	VPUNPCKLDQ b, a, X8          \
	VPUNPCKHDQ b, a, X9          \
	VMOVQ      X8, (base)        \
	VMOVHPS    X8, (base)(DX*1)  \
	VMOVQ      X9, (base)(DX*2)  \
	VMOVHPS    X9, (base)(BX*1)

// func split4(planes, src *byte, stride, count int)
TEXT ·split4(SB), NOSPLIT, $0-32
	ARGUMENTS
	VMOVDQU order4<>(SB), X15

round:
	LOAD(0, X0)
	LOAD(16, X1)
	STORE4(X0, X1, DI)
	ADDQ $32, SI
	ADDQ $8, DI
	SUBQ $8, CX
	JNZ  round
	RET

// func split8(planes, src *byte, stride, count int)
TEXT ·split8(SB), NOSPLIT, $0-32
	ARGUMENTS
	VMOVDQU order8<>(SB), X15

round:
	LOAD(0, X0)
	LOAD(16, X1)
	LOAD(32, X2)
	LOAD(48, X3)
	VPUNPCKLWD X1, X0, X4
	VPUNPCKLWD X3, X2, X5
	VPUNPCKHWD X1, X0, X6
	VPUNPCKHWD X3, X2, X7
	LEAQ       (DI)(DX*4), AX
	STORE4(X4, X5, DI)
	STORE4(X6, X7, AX)
	ADDQ       $64, SI
	ADDQ       $8, DI
	SUBQ       $8, CX
	JNZ        round
	RET

// TOP_BITS writes the highest bit of each byte of Y0, and moves the next up.
#define TOP_BITS(to) \
	VPMOVMSKB Y0, R8 \
	MOVL      R8, to \
	VPADDB    Y0, Y0, Y0

// func scatterBits(planes, src *byte, stride, count int)
TEXT ·scatterBits(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	VMOVDQU (SI), Y0
	LEAQ    (DI)(DX*4), AX
	TOP_BITS((AX)(BX*1))
	TOP_BITS((AX)(DX*2))
	TOP_BITS((AX)(DX*1))
	TOP_BITS((AX))
	TOP_BITS((DI)(BX*1))
	TOP_BITS((DI)(DX*2))
	TOP_BITS((DI)(DX*1))
	TOP_BITS((DI))
	ADDQ    $32, SI
	ADDQ    $4, DI
	SUBQ    $32, CX
	JNZ     round
	VZEROUPPER
	RET
