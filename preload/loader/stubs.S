/* void *dlopen(const char *path, int flags)
 * void *dlsym(void *handle, const char *name)
 *
 * glibc uses the return address to choose the search path of dlopen, and the scope of RTLD_NEXT and
 * RTLD_DEFAULT. C cannot guarantee a tail call, so each stub calls NAME_route with its two
 * arguments and its return address. It then jumps to the function that NAME_route returns, with the
 * original return address still in place. */

#if defined(__x86_64__)
#include <cet.h>
#endif

	.macro	stub name
	.p2align 4
	.globl	\name
	.type	\name, %function
\name:
	.cfi_startproc
#if defined(__x86_64__)
	_CET_ENDBR
	sub	$24, %rsp
	.cfi_adjust_cfa_offset 24
	mov	%rdi, (%rsp)
	mov	%rsi, 8(%rsp)
	mov	24(%rsp), %rdx
	call	\name\()_route
	mov	(%rsp), %rdi
	mov	8(%rsp), %rsi
	add	$24, %rsp
	.cfi_adjust_cfa_offset -24
	jmp	*%rax
#elif defined(__aarch64__)
	hint	#34			/* bti c */
	stp	x29, x30, [sp, #-32]!
	.cfi_adjust_cfa_offset 32
	.cfi_rel_offset x29, 0
	.cfi_rel_offset x30, 8
	mov	x29, sp
	stp	x0, x1, [sp, #16]
	mov	x2, x30
	bl	\name\()_route
	mov	x16, x0			/* with BTI, a function accepts an indirect jump through x16 */
	ldp	x0, x1, [sp, #16]
	ldp	x29, x30, [sp], #32
	.cfi_adjust_cfa_offset -32
	.cfi_restore x29
	.cfi_restore x30
	br	x16
#else
#error "memtrace supports x86-64 and AArch64"
#endif
	.cfi_endproc
	.size	\name, . - \name
	.endm

	.text
	stub	dlopen
	stub	dlsym

	.section .note.GNU-stack, "", %progbits
