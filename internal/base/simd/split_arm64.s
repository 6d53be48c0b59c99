#include "textflag.h"

#define ARGUMENTS \
	MOVD planes+0(FP), R0  \
	MOVD src+8(FP), R1     \
	MOVD stride+16(FP), R2 \
	MOVD count+24(FP), R3

// START_ROUND points R4 at the first plane. Each store moves it to the next.
#define START_ROUND(read, written) \
	MOVD R0, R4       \
	ADD  $written, R0 \
	SUBS $read, R3

#define STORE(v) VST1.P [v.B8], (R4)(R2)

// func split4(planes, src *byte, stride, count int)
TEXT ·split4(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	START_ROUND(8, 8)
	VLD4.P 32(R1), [V0.B8, V1.B8, V2.B8, V3.B8]
	STORE(V0)
	STORE(V1)
	STORE(V2)
	STORE(V3)
	BNE    round
	RET

// STORE_PAIRS writes the even bytes of v to one plane, and the odd ones to the next.
#define STORE_PAIRS(v) \
	VUZP1 v.B16, v.B16, V4.B16 \
	VUZP2 v.B16, v.B16, V5.B16 \
	STORE(V4)                  \
	STORE(V5)

// func split8(planes, src *byte, stride, count int)
TEXT ·split8(SB), NOSPLIT, $0-32
	ARGUMENTS

round:
	START_ROUND(8, 8)
	VLD4.P 64(R1), [V0.H8, V1.H8, V2.H8, V3.H8]
	STORE_PAIRS(V0)
	STORE_PAIRS(V1)
	STORE_PAIRS(V2)
	STORE_PAIRS(V3)
	BNE    round
	RET

// LOW_BITS writes the lowest bit of each byte of V0 and V1, and moves the next
// down. Each bit is given the weight of its place, and eight neighbours are added.
#define LOW_BITS \
	VCMTST V30.B16, V0.B16, V2.B16 \
	VCMTST V30.B16, V1.B16, V3.B16 \
	VAND   V31.B16, V2.B16, V2.B16 \
	VAND   V31.B16, V3.B16, V3.B16 \
	VADDP  V3.B16, V2.B16, V2.B16  \
	VADDP  V2.B16, V2.B16, V2.B16  \
	VADDP  V2.B16, V2.B16, V2.B16  \
	VST1.P V2.S[0], (R4)(R2)       \
	VUSHR  $1, V0.B16, V0.B16      \
	VUSHR  $1, V1.B16, V1.B16

// func scatterBits(planes, src *byte, stride, count int)
TEXT ·scatterBits(SB), NOSPLIT, $0-32
	ARGUMENTS
	VMOVI $1, V30.B16
	MOVD  $0x8040201008040201, R5
	VDUP  R5, V31.D2

round:
	START_ROUND(32, 4)
	VLD1.P 32(R1), [V0.B16, V1.B16]
	LOW_BITS
	LOW_BITS
	LOW_BITS
	LOW_BITS
	LOW_BITS
	LOW_BITS
	LOW_BITS
	LOW_BITS
	BNE    round
	RET
