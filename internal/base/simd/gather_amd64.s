#include "textflag.h"

// func gather4(dst, row *uint64, from *int32, signs *int8, count int, flip uint64)
//
// It loads each value by itself, since VGATHERDPD is microcoded on many processors.
TEXT ·gather4(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         row+8(FP), SI
	MOVQ         from+16(FP), BX
	MOVQ         signs+24(FP), DX
	MOVQ         count+32(FP), CX
	VPBROADCASTQ flip+40(FP), Y3
	XORQ         AX, AX

round:
	MOVQ        (BX)(AX*4), R8
	MOVQ        8(BX)(AX*4), R10
	MOVL        R8, R9
	SHRQ        $32, R8
	MOVL        R10, R11
	SHRQ        $32, R10
	VMOVSD      (SI)(R9*8), X0
	VMOVHPD     (SI)(R8*8), X0, X0
	VMOVSD      (SI)(R11*8), X1
	VMOVHPD     (SI)(R10*8), X1, X1
	VINSERTI128 $1, X1, Y0, Y0
	VPMOVSXBQ   (DX)(AX*1), Y2
	VPSLLQ      $63, Y2, Y2
	VPXOR       Y3, Y2, Y2
	VPXOR       Y2, Y0, Y0
	VMOVDQU     Y0, (DI)(AX*8)
	ADDQ        $4, AX
	CMPQ        AX, CX
	JB          round
	VZEROUPPER
	RET
