#include "textflag.h"

// Every routine takes 16 bytes from each plane in a round.

#define ARGUMENTS \
	MOVD dst+0(FP), R0     \
	MOVD planes+8(FP), R1  \
	MOVD stride+16(FP), R2 \
	MOVD count+24(FP), R3

// START_ROUND points R4 at the first plane. Each load moves it to the next.
#define START_ROUND \
	MOVD R1, R4  \
	ADD  $16, R1 \
	SUBS $16, R3

#define LOAD2(a, b) \
	VLD1.P (R4)(R2), [a.B16] \
	VLD1.P (R4)(R2), [b.B16]

#define LOAD8 \
	LOAD2(V0, V1) \
	LOAD2(V2, V3) \
	LOAD2(V4, V5) \
	LOAD2(V6, V7)

#define ZIP(a, b, low, high) \
	VZIP1 b.B16, a.B16, low.B16 \
	VZIP2 b.B16, a.B16, high.B16

// STORE8 interleaves the bytes of the planes in V0 to V7 and writes them.
#define STORE8 \
	ZIP(V0, V1, V16, V20)                           \
	ZIP(V2, V3, V17, V21)                           \
	ZIP(V4, V5, V18, V22)                           \
	ZIP(V6, V7, V19, V23)                           \
	VST4.P [V16.H8, V17.H8, V18.H8, V19.H8], 64(R0) \
	VST4.P [V20.H8, V21.H8, V22.H8, V23.H8], 64(R0)

// func interleave2(dst, planes *byte, stride, count int)
TEXT ·interleave2(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	START_ROUND
	LOAD2(V0, V1)
	VST2.P [V0.B16, V1.B16], 32(R0)
	BNE    round
	RET

// func interleave4(dst, planes *byte, stride, count int)
TEXT ·interleave4(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	START_ROUND
	LOAD2(V0, V1)
	LOAD2(V2, V3)
	VST4.P [V0.B16, V1.B16, V2.B16, V3.B16], 64(R0)
	BNE    round
	RET

// func interleave8(dst, planes *byte, stride, count int)
TEXT ·interleave8(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	START_ROUND
	LOAD8
	STORE8
	BNE round
	RET

// SWAP_BITS exchanges the bits of b under mask with those of a that lie
// distance higher.
#define SWAP_BITS(a, b, distance, mask) \
	VUSHR $distance, a.B16, V16.B16 \
	VSHL  $distance, b.B16, V17.B16 \
	VBIT  mask.B16, V16.B16, b.B16  \
	VBIF  mask.B16, V17.B16, a.B16

// Byte i of the eight planes is an 8×8 matrix of bits. Three rounds of swaps
// between registers transpose 16 such matrices at once.
//
// func gatherBits(dst, planes *byte, stride, count int)
TEXT ·gatherBits(SB), NOSPLIT, $0-32
	ARGUMENTS
	VMOVI $0x55, V29.B16
	VMOVI $0x33, V30.B16
	VMOVI $0x0f, V31.B16

round:
	START_ROUND
	LOAD8
	SWAP_BITS(V0, V1, 1, V29)
	SWAP_BITS(V2, V3, 1, V29)
	SWAP_BITS(V4, V5, 1, V29)
	SWAP_BITS(V6, V7, 1, V29)
	SWAP_BITS(V0, V2, 2, V30)
	SWAP_BITS(V1, V3, 2, V30)
	SWAP_BITS(V4, V6, 2, V30)
	SWAP_BITS(V5, V7, 2, V30)
	SWAP_BITS(V0, V4, 4, V31)
	SWAP_BITS(V1, V5, 4, V31)
	SWAP_BITS(V2, V6, 4, V31)
	SWAP_BITS(V3, V7, 4, V31)
	STORE8
	BNE round
	RET
