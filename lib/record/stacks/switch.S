/* void call_with_stack(void *argument, void (*work)(void *), void *top)
 *
 * The frame pointer keeps the old stack, so that a debugger can unwind through here. */

#if defined(__x86_64__)
#include <cet.h>
#endif

	.text
	.p2align 4
	.globl	call_with_stack
	.hidden	call_with_stack
	.type	call_with_stack, %function
call_with_stack:
	.cfi_startproc
#if defined(__x86_64__)
	push	%rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp, 0
	mov	%rsp, %rbp
	.cfi_def_cfa_register %rbp
	mov	%rdx, %rsp
	call	*%rsi
	leave
	.cfi_def_cfa %rsp, 8
	ret
#elif defined(__aarch64__)
	stp	x29, x30, [sp, #-16]!
	.cfi_adjust_cfa_offset 16
	.cfi_rel_offset x29, 0
	.cfi_rel_offset x30, 8
	mov	x29, sp
	.cfi_def_cfa_register x29
	mov	sp, x2
	blr	x1
	mov	sp, x29
	ldp	x29, x30, [sp], #16
	.cfi_def_cfa sp, 0
	.cfi_restore x29
	.cfi_restore x30
	ret
#else
#error "memtrace supports x86-64 and AArch64"
#endif
	.cfi_endproc
	.size	call_with_stack, . - call_with_stack

	.section .note.GNU-stack, "", %progbits
