#include "go_asm.h"
#include "textflag.h"

// The widening conversions take their input from a register. With an operand in memory,
// QEMU 7 reads 32 bytes rather than 16, which crashes at the end of a buffer.

// func scale8(dst *float64, src *int32, count int, factor float64)
TEXT ·scale8(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         count+16(FP), CX
	VBROADCASTSD factor+24(FP), Y14

round:
	VMOVDQU   (SI), X0
	VMOVDQU   16(SI), X1
	VCVTDQ2PD X0, Y0
	VCVTDQ2PD X1, Y1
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

// func scaleRounded8(dst *float32, src *int32, count int, factor float64)
TEXT ·scaleRounded8(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         count+16(FP), CX
	VBROADCASTSD factor+24(FP), Y14

round:
	VMOVDQU    (SI), X0
	VMOVDQU    16(SI), X1
	VCVTDQ2PD  X0, Y0
	VCVTDQ2PD  X1, Y1
	VMULPD     Y14, Y0, Y0
	VMULPD     Y14, Y1, Y1
	VCVTPD2PSY Y0, X0
	VCVTPD2PSY Y1, X1
	VMOVUPS    X0, (DI)
	VMOVUPS    X1, 16(DI)
	ADDQ       $32, SI
	ADDQ       $32, DI
	SUBQ       $8, CX
	JNZ        round
	VZEROUPPER
	RET

// LOAD_ROW also prefetches the next cache line, and the same place in the next
// panel, R9 elements on. Short runs, far apart, defeat the processor's prefetcher.
#define LOAD_ROW(y) \
	VMOVDQU    (SI), y          \
	PREFETCHT0 64(SI)           \
	PREFETCHT0 (SI)(R9*4)       \
	LEAQ       (SI)(R8*4), SI   \
	SUBQ       $const_panel, R9 \
	DECQ       R8

// LOAD_COLUMNS transposes four rows into Y0 to Y3, whose lanes are four columns apart.
#define LOAD_COLUMNS \
	LOAD_ROW(Y0)           \
	LOAD_ROW(Y1)           \
	LOAD_ROW(Y2)           \
	LOAD_ROW(Y3)           \
	VPUNPCKLDQ  Y1, Y0, Y4 \
	VPUNPCKHDQ  Y1, Y0, Y5 \
	VPUNPCKLDQ  Y3, Y2, Y6 \
	VPUNPCKHDQ  Y3, Y2, Y7 \
	VPUNPCKLQDQ Y6, Y4, Y0 \
	VPUNPCKHQDQ Y6, Y4, Y1 \
	VPUNPCKLQDQ Y7, Y5, Y2 \
	VPUNPCKHQDQ Y7, Y5, Y3

// SCALE_LANES scales the lanes of y into Y8 and Y9.
#define SCALE_LANES(x, y) \
	VEXTRACTI128 $1, y, X9   \
	VCVTDQ2PD    x, Y8       \
	VCVTDQ2PD    X9, Y9      \
	VMULPD       Y14, Y8, Y8 \
	VMULPD       Y14, Y9, Y9

#define STORE_COLUMNS(x, y, low, high) \
	SCALE_LANES(x, y) \
	VMOVUPD Y8, low   \
	VMOVUPD Y9, high

#define STORE_ROUNDED(x, y, low, high) \
	SCALE_LANES(x, y)  \
	VCVTPD2PSY Y8, X8  \
	VCVTPD2PSY Y9, X9  \
	VMOVUPS    X8, low \
	VMOVUPS    X9, high

// MIRROR_STEPS turns the stride into bytes, and finds the distance to the next panel.
#define MIRROR_STEPS(shift) \
	SHLQ   $shift, DX                           \
	IMUL3Q $const_panel, R8, R9                 \
	SUBQ   $(const_panel*(const_panel-1)/2), R9 \
	LEAQ   (DX)(DX*2), BX

// func mirror8(dst *float64, stride int, src *int32, step, rows int, factor float64)
TEXT ·mirror8(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         stride+8(FP), DX
	MOVQ         src+16(FP), SI
	MOVQ         step+24(FP), R8
	MOVQ         rows+32(FP), CX
	VBROADCASTSD factor+40(FP), Y14
	MIRROR_STEPS(3)

round:
	LOAD_COLUMNS
	LEAQ (DI)(DX*4), AX
	STORE_COLUMNS(X0, Y0, (DI), (AX))
	STORE_COLUMNS(X1, Y1, (DI)(DX*1), (AX)(DX*1))
	STORE_COLUMNS(X2, Y2, (DI)(DX*2), (AX)(DX*2))
	STORE_COLUMNS(X3, Y3, (DI)(BX*1), (AX)(BX*1))
	ADDQ $32, DI
	SUBQ $4, CX
	JNZ  round
	VZEROUPPER
	RET

// func mirrorRounded8(dst *float32, stride int, src *int32, step, rows int, factor float64)
TEXT ·mirrorRounded8(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         stride+8(FP), DX
	MOVQ         src+16(FP), SI
	MOVQ         step+24(FP), R8
	MOVQ         rows+32(FP), CX
	VBROADCASTSD factor+40(FP), Y14
	MIRROR_STEPS(2)

round:
	LOAD_COLUMNS
	LEAQ (DI)(DX*4), AX
	STORE_ROUNDED(X0, Y0, (DI), (AX))
	STORE_ROUNDED(X1, Y1, (DI)(DX*1), (AX)(DX*1))
	STORE_ROUNDED(X2, Y2, (DI)(DX*2), (AX)(DX*2))
	STORE_ROUNDED(X3, Y3, (DI)(BX*1), (AX)(BX*1))
	ADDQ $16, DI
	SUBQ $4, CX
	JNZ  round
	VZEROUPPER
	RET

// func widen8(dst *float32, src *uint16, count int)
TEXT ·widen8(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ count+16(FP), CX

round:
	VMOVDQU   (SI), X0
	VCVTPH2PS X0, Y0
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
	VMOVDQU   (SI), X0
	VCVTPH2PS X0, Y0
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

// func prefetch(address unsafe.Pointer)
TEXT ·prefetch(SB), NOSPLIT, $0-8
	MOVQ       address+0(FP), SI
	PREFETCHT0 (SI)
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
