/* The AArch64 routines of the runner. */

        .arch_extension fp
        .globl _start, system_call, after_system_call, run_chain, run_probe, run_rounds, end_of_round
        .text

_start: bl serve

system_call:
        mov x8, x6
        svc 0
after_system_call:
        ret

/* CHAIN_CYCLES cycles of dependent adds. Both operands are registers, so no core folds them away. */
        .p2align 6
run_chain:
        mov x2, CHAIN_CYCLES / 200
1:      .rept 200
        add x0, x0, x1
        .endr
        subs x2, x2, 1
        b.ne 1b
        ret

/* Code as wide as the core, which a busy sibling thread slows more than any other. */
        .p2align 6
run_probe:
        mov x2, 16
        .p2align 6
1:      .rept 510
        nop
        .endr
        subs x2, x2, 1
        b.ne 1b
        ret

/* The registers that C expects to keep, on the stack. */
.macro kept, transfer
        \transfer x19, x20, [sp]
        \transfer x21, x22, [sp, 16]
        \transfer x23, x24, [sp, 32]
        \transfer x25, x26, [sp, 48]
        \transfer x27, x28, [sp, 64]
        \transfer x29, x30, [sp, 80]
.endm

/* Enter the stub at x0 x2 times, each time with the x0-x30 and sp that x1 points to. */
        .p2align 6
run_rounds:
        sub sp, sp, 96
        kept stp
        adr x4, call
        mov x3, sp
        stp x0, x1, [x4]
        stp x2, x3, [x4, 16]
start_of_round:
        mov x0, 1 << 24                 /* flush denormals to zero */
        msr fpcr, x0
        ldr x0, =THREAD_POINTER
        msr tpidr_el0, x0
        msr nzcv, xzr
        .set .Lnumber, 0
        .rept 32
        .inst 0x4F03F600 + .Lnumber     /* fmov vN.4s, 1.0 */
#if HAS_SVE
        .inst 0x2518E3E0 + .Lnumber % 16  /* ptrue pN.b */
#endif
        .set .Lnumber, .Lnumber + 1
        .endr
        ldp x29, x30, [x4]
        ldr x0, [x30, 8 * 31]
        mov sp, x0
        .irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28
        ldr x\number, [x30, 8 * \number]
        .endr
        br x29                          /* the stub loads x29 and x30 */
end_of_round:
        adr x4, call
        ldp x2, x3, [x4, 16]
        subs x2, x2, 1
        str x2, [x4, 16]
        b.ne start_of_round
        mov sp, x3
        kept ldp
        add sp, sp, 96
        ret

        .data
        .p2align 6
call:   .quad 0, 0, 0, 0                /* the stub, its registers, the entries left, and our own stack */

        .section .note.GNU-stack, "", @progbits
