/* The x86-64 routines of the runner. */

        .intel_syntax noprefix
        .globl _start, system_call, after_system_call, prepare_machine, restore_flags
        .globl run_chain, run_probe, run_rounds, end_of_round
        .text

.macro clear_upper_halves
#if HAS_AVX
        vzeroupper
#endif
.endm

_start: call serve

system_call:
        mov rax, [rsp + 8]
        mov r10, rcx
        syscall
after_system_call:
        ret

/* Point fs and gs at addresses of their own. */
prepare_machine:
        mov edi, 0x1002                 /* arch_prctl(ARCH_SET_FS) */
        mov esi, FS_BASE
        push 158
        call system_call
        mov edi, 0x1001                 /* arch_prctl(ARCH_SET_GS) */
        mov esi, GS_BASE
        call system_call
        pop rax
        ret

/* Clear the direction and alignment-check flags, which a block may have set. */
restore_flags:
        push 0
        popfq
        ret

/* CHAIN_CYCLES cycles of dependent multiplies, whose pace a busy sibling thread leaves alone. */
        .p2align 6
run_chain:
        mov ecx, CHAIN_CYCLES / (3 * 50)
1:      .rept 50
        imul rax, rax
        .endr
        dec ecx
        jnz 1b
        ret

/* Code as wide as the core, which a busy sibling thread slows more than any other. */
        .p2align 6
run_probe:
        mov ecx, 32
        .p2align 6
1:      .rept 510
        nop dword ptr [rax + 1]
        .endr
        dec ecx
        jnz 1b
        ret

/* Enter the stub at rdi rdx times, each time with the general registers that rsi points to. */
        .p2align 6
run_rounds:
        .irp register, rbx, rbp, r12, r13, r14, r15
        push \register
        .endr
        mov [rip + own_stack], rsp
        mov [rip + stub], rdi
        mov [rip + registers], rsi
        mov [rip + entries], rdx
        ldmxcsr [rip + flush_denormals]
start_of_round:
        mov rax, [rip + registers]
        clear_upper_halves
        .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movaps xmm\number, [rip + ones]
        .endr
        .set .Lplace, 0
        .irp register, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        .set .Lplace, .Lplace + 8
        mov \register, [rax + .Lplace]
        .endr
        mov rax, [rax]
        jmp [rip + stub]
end_of_round:
        dec qword ptr [rip + entries]
        jnz start_of_round
        mov rsp, [rip + own_stack]
        cld
        emms
        clear_upper_halves
        .irp register, r15, r14, r13, r12, rbp, rbx
        pop \register
        .endr
        ret

        .section .rodata
        .p2align 4
ones:   .float 1, 1, 1, 1
flush_denormals:
        .long 0x9FC0

        .bss
        .p2align 6
own_stack:
        .quad 0
stub:   .quad 0
registers:
        .quad 0
entries:
        .quad 0

        .section .note.GNU-stack, "", @progbits
