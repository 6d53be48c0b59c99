#include "textflag.h"

// Every routine takes 32 bytes from each plane in a round. Unpacking works
// within 128-bit lanes, so low lanes hold the first half of a round's output
// and high lanes the second.

#define ARGUMENTS \
	MOVQ dst+0(FP), DI     \
	MOVQ planes+8(FP), SI  \
	MOVQ stride+16(FP), DX \
	MOVQ count+24(FP), CX  \
	LEAQ (DX)(DX*2), BX

#define NEXT_ROUND(written) \
	ADDQ $32, SI      \
	ADDQ $written, DI \
	SUBQ $32, CX

#define LOAD4(base, a, b, c, d) \
	VMOVDQU (base), a       \
	VMOVDQU (base)(DX*1), b \
	VMOVDQU (base)(DX*2), c \
	VMOVDQU (base)(BX*1), d

#define LOAD8 \
	LEAQ (SI)(DX*4), AX       \
	LOAD4(SI, Y0, Y1, Y2, Y3) \
	LOAD4(AX, Y4, Y5, Y6, Y7)

// STORE2 writes the low lanes of a and b at low, and their high lanes at high.
#define STORE2(a, b, low, high) \
	VPERM2I128 $0x20, b, a, Y12 \
	VMOVDQU    Y12, low(DI)     \
	VPERM2I128 $0x31, b, a, Y12 \
	VMOVDQU    Y12, high(DI)

// MERGE4 interleaves the bytes of four planes in place.
#define MERGE4(a, b, c, d) \
	VPUNPCKLBW b, a, Y8    \
	VPUNPCKHBW b, a, Y9    \
	VPUNPCKLBW d, c, Y10   \
	VPUNPCKHBW d, c, Y11   \
	VPUNPCKLWD Y10, Y8, a  \
	VPUNPCKHWD Y10, Y8, b  \
	VPUNPCKLWD Y11, Y9, c  \
	VPUNPCKHWD Y11, Y9, d

#define STORE_DWORDS(a, b, low, high) \
	VPUNPCKLDQ b, a, Y8 \
	VPUNPCKHDQ b, a, Y9 \
	STORE2(Y8, Y9, low, high)

// STORE8 interleaves the bytes of the planes in Y0 to Y7 and writes them.
#define STORE8 \
	MERGE4(Y0, Y1, Y2, Y3)        \
	MERGE4(Y4, Y5, Y6, Y7)        \
	STORE_DWORDS(Y0, Y4, 0, 128)  \
	STORE_DWORDS(Y1, Y5, 32, 160) \
	STORE_DWORDS(Y2, Y6, 64, 192) \
	STORE_DWORDS(Y3, Y7, 96, 224)

// func interleave2(dst, planes *byte, stride, count int)
TEXT ·interleave2(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	VMOVDQU    (SI), Y0
	VPUNPCKLBW (SI)(DX*1), Y0, Y1
	VPUNPCKHBW (SI)(DX*1), Y0, Y2
	STORE2(Y1, Y2, 0, 32)
	NEXT_ROUND(64)
	JNZ        round
	VZEROUPPER
	RET

// func interleave4AVX2(dst, planes *byte, stride, count int)
TEXT ·interleave4AVX2(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	LOAD4(SI, Y0, Y1, Y2, Y3)
	MERGE4(Y0, Y1, Y2, Y3)
	STORE2(Y0, Y1, 0, 64)
	STORE2(Y2, Y3, 32, 96)
	NEXT_ROUND(128)
	JNZ round
	VZEROUPPER
	RET

// func interleave8(dst, planes *byte, stride, count int)
TEXT ·interleave8(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	LOAD8
	STORE8
	NEXT_ROUND(256)
	JNZ round
	VZEROUPPER
	RET

#define SPLAT(pattern, x, y) \
	MOVL         $pattern, AX \
	VMOVD        AX, x        \
	VPBROADCASTB x, y

// SWAP_BITS exchanges the bits of b under mask with those of a that lie
// distance higher.
#define SWAP_BITS(a, b, distance, mask) \
	VPSRLW $distance, a, Y8  \
	VPXOR  b, Y8, Y8         \
	VPAND  mask, Y8, Y8      \
	VPXOR  Y8, b, b          \
	VPSLLW $distance, Y8, Y8 \
	VPXOR  Y8, a, a

// Byte i of the eight planes is an 8×8 matrix of bits. Three rounds of swaps
// between registers transpose 32 such matrices at once.
//
// func gatherBitsAVX2(dst, planes *byte, stride, count int)
TEXT ·gatherBitsAVX2(SB), NOSPLIT, $0-32
	ARGUMENTS
	SPLAT(0x55, X13, Y13)
	SPLAT(0x33, X14, Y14)
	SPLAT(0x0f, X15, Y15)

round:
	LOAD8
	SWAP_BITS(Y0, Y1, 1, Y13)
	SWAP_BITS(Y2, Y3, 1, Y13)
	SWAP_BITS(Y4, Y5, 1, Y13)
	SWAP_BITS(Y6, Y7, 1, Y13)
	SWAP_BITS(Y0, Y2, 2, Y14)
	SWAP_BITS(Y1, Y3, 2, Y14)
	SWAP_BITS(Y4, Y6, 2, Y14)
	SWAP_BITS(Y5, Y7, 2, Y14)
	SWAP_BITS(Y0, Y4, 4, Y15)
	SWAP_BITS(Y1, Y5, 4, Y15)
	SWAP_BITS(Y2, Y6, 4, Y15)
	SWAP_BITS(Y3, Y7, 4, Y15)
	STORE8
	NEXT_ROUND(256)
	JNZ round
	VZEROUPPER
	RET
