#include "textflag.h"

// func scale8(dst *float64, src *int32, count int, factor float64)
TEXT ·scale8(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         count+16(FP), CX
	VBROADCASTSD factor+24(FP), Y14

round:
	VCVTDQ2PD (SI), Y0
	VCVTDQ2PD 16(SI), Y1
	VMULPD    Y14, Y0, Y0
	VMULPD    Y14, Y1, Y1
	VMOVUPD   Y0, (DI)
	VMOVUPD   Y1, 32(DI)
	ADDQ      $32, SI
	ADDQ      $64, DI
	SUBQ      $8, CX
	JNZ       round
	VZEROUPPER
	RET

// LOAD_PAIR puts four values of two rows into the lanes of y.
#define LOAD_PAIR(low, high, x, y) \
	VMOVDQU     (low)(AX*4), x \
	VINSERTI128 $1, (high)(AX*4), y, y

// STORE_LINE scales the eight integers in y and writes them as one output row.
#define STORE_LINE(x, y) \
	VEXTRACTI128 $1, y, X9   \
	VCVTDQ2PD    x, Y8       \
	VCVTDQ2PD    X9, Y9      \
	VMULPD       Y14, Y8, Y8 \
	VMULPD       Y14, Y9, Y9 \
	VMOVUPD      Y8, (DI)    \
	VMOVUPD      Y9, 32(DI)  \
	ADDQ         DX, DI

// func scaleTransposed8x4(dst *float64, stride int, rows *[8]*int32, count int, factor float64)
TEXT ·scaleTransposed8x4(SB), NOSPLIT, $0-40
	MOVQ         dst+0(FP), DI
	MOVQ         stride+8(FP), DX
	SHLQ         $3, DX
	MOVQ         rows+16(FP), AX
	MOVQ         count+24(FP), CX
	VBROADCASTSD factor+32(FP), Y14
	MOVQ         0(AX), BX
	MOVQ         8(AX), SI
	MOVQ         16(AX), R8
	MOVQ         24(AX), R9
	MOVQ         32(AX), R10
	MOVQ         40(AX), R11
	MOVQ         48(AX), R12
	MOVQ         56(AX), R13
	XORQ         AX, AX

round:
	LOAD_PAIR(BX, R10, X0, Y0)
	LOAD_PAIR(SI, R11, X1, Y1)
	LOAD_PAIR(R8, R12, X2, Y2)
	LOAD_PAIR(R9, R13, X3, Y3)
	VPUNPCKLDQ  Y1, Y0, Y4
	VPUNPCKHDQ  Y1, Y0, Y5
	VPUNPCKLDQ  Y3, Y2, Y6
	VPUNPCKHDQ  Y3, Y2, Y7
	VPUNPCKLQDQ Y6, Y4, Y0
	VPUNPCKHQDQ Y6, Y4, Y1
	VPUNPCKLQDQ Y7, Y5, Y2
	VPUNPCKHQDQ Y7, Y5, Y3
	STORE_LINE(X0, Y0)
	STORE_LINE(X1, Y1)
	STORE_LINE(X2, Y2)
	STORE_LINE(X3, Y3)
	ADDQ        $4, AX
	CMPQ        AX, CX
	JB          round
	VZEROUPPER
	RET

// func widen8(dst *float32, src *uint16, count int)
TEXT ·widen8(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ count+16(FP), CX

round:
	VCVTPH2PS (SI), Y0
	VMOVUPS   Y0, (DI)
	ADDQ      $16, SI
	ADDQ      $32, DI
	SUBQ      $8, CX
	JNZ       round
	VZEROUPPER
	RET

// func widenFinite8(dst *float32, src *uint16, count int, limit float32)
TEXT ·widenFinite8(SB), NOSPLIT, $0-28
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         count+16(FP), CX
	VBROADCASTSS limit+24(FP), Y2
	VXORPS       Y3, Y3, Y3
	VSUBPS       Y2, Y3, Y3

round:
	VCVTPH2PS (SI), Y0
	VCMPPS    $7, Y0, Y0, Y1 // ordered: all ones unless NaN
	VANDPS    Y1, Y0, Y0
	VMINPS    Y2, Y0, Y0
	VMAXPS    Y3, Y0, Y0
	VMOVUPS   Y0, (DI)
	ADDQ      $16, SI
	ADDQ      $32, DI
	SUBQ      $8, CX
	JNZ       round
	VZEROUPPER
	RET

// func prefetch(start unsafe.Pointer, size int)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ start+0(FP), SI
	MOVQ size+8(FP), CX
	ADDQ SI, CX
	ANDQ $~63, SI

line:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	CMPQ       SI, CX
	JB         line
	RET

// func normalise8(values, mean, divisor *float32, count int, factor float32)
TEXT ·normalise8(SB), NOSPLIT, $0-36
	MOVQ         values+0(FP), DI
	MOVQ         mean+8(FP), SI
	MOVQ         divisor+16(FP), DX
	MOVQ         count+24(FP), CX
	VBROADCASTSS factor+32(FP), Y1
	XORQ         AX, AX

round:
	VMOVUPS (DI)(AX*4), Y0
	VSUBPS  (SI)(AX*4), Y0, Y0
	VDIVPS  (DX)(AX*4), Y0, Y0
	VMULPS  Y1, Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	ADDQ    $8, AX
	CMPQ    AX, CX
	JB      round
	VZEROUPPER
	RET
