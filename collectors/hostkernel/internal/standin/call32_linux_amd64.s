#include "textflag.h"

// func getpid32()
TEXT ·getpid32(SB), NOSPLIT, $0
	MOVL $20, AX
	INT  $0x80
	RET
