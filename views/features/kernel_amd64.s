#include "textflag.h"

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
