/* Blocks that a careless probe would break. Writes a digest of all that it computed to the file it is given. */
#include <stdio.h>
#include <stdlib.h>

long awkward(long value), helper(long value);
long (*pointer)(long) = helper;
long total;

/* A block NAME ends at NAME_end. */
__asm__(
    ".pushsection .text\n .intel_syntax noprefix\n"
    "helper: mov rax, [rsp]; lea rdx, [rip + helper]; sub rax, rdx; add [rip + total], rax\n"
    "lone_return: ret\n lone_return_end:\n"
    "awkward: push rbx; mov rbx, rdi; mov [rsp - 8], rdi; mov [rsp - 128], rdi\n"
    "  lea rax, [rdi + 1]; lea rcx, [rdi + 2]; lea rdx, [rdi + 3]; bt edi, 0\n"
    "live_state: adc rax, [rsp - 8]; add rax, rcx; add [rip + total], rdx; bt edi, 1\n live_state_end:\n"
    "lone_branch: jc 1f\n lone_branch_end:\n"
    "  add rax, [rsp - 128]\n"
    "1: adc rax, rdx; add rbx, rax; mov ecx, 3\n"
    "own_loop: add rbx, rcx; loop own_loop\n own_loop_end:\n"
    "lone_call: call helper\n lone_call_end:\n"
    "late_call: lea rdi, [rbx + 1000]; call helper\n late_call_end:\n"
    "call_by_slot: call [rip + pointer]\n call_by_slot_end:\n"
    "  push [rip + pointer]\n"
    "call_by_stack: call [rsp]\n call_by_stack_end:\n"
    "  pop rax\n"
    "call_by_register: call rax\n call_by_register_end:\n"
    "system_call: mov eax, 24; syscall; add rbx, rax\n system_call_end:\n"
    "  test bl, 1; jz 2f\n"
    "entered_midway: inc ebx; 2: add rbx, 7; lea rax, [rip + 3f]\n entered_midway_end:\n"
    "lone_jump: jmp rax\n lone_jump_end: nop; .byte 0x0f, 0x1f, 0x44, 0, 0\n"
    "3: mov rax, rbx\n"
    "short_chain: .rept 20; imul rdx, rdx; .endr\n short_chain_end:\n"
    "long_chain: .rept 100; imul rdx, rdx; .endr\n long_chain_end:\n"
    "  xor ecx, ecx; test byte ptr [rip + slow], 1; setnz cl; imul ecx, ecx, 20000; mov al, 0\n"
    "varying: inc ecx; lea rdi, [rip + scratch]; rep stosb\n varying_end:\n"
    "  mov rax, rbx; pop rbx; ret\n"
    "never_run: mov eax, 1; ret\n never_run_end:\n"
    ".att_syntax\n .popsection");
char slow, scratch[20001];

static int compare(const void *a, const void *b) { return *(const int *)a % 97 - *(const int *)b % 97; }

int main(int count, char **words) {
    int values[100];
    unsigned long digest = 0;
    for (int i = 0; i < 100; i++) {
        slow = i % 4 == 1;
        values[i] = awkward(i) * 2654435761u >> 8 & 0xffff;
    }
    qsort(values, 100, sizeof *values, compare);
    for (int i = 0; i < 100; i++) switch (values[i] % 6) {
        case 0: digest += values[i]; break;
        case 1: digest ^= values[i]; break;
        case 2: digest *= 31; break;
        case 3: digest += values[i] * 0.37; break;
        case 4: digest -= i; break;
        default: digest = digest << 3 | digest >> 61;
    }
    FILE *file = fopen(words[1], "w");
    fprintf(file, "%lu %ld %d\n", digest, total, fileno(file));
    return fclose(file) + count - 2;
}
