/* Loops for an emulator to run. Those of the fixed_ functions have counts that the code alone decides. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
#define FOR(i, from, to) for (int i = from; i < to; i++)

volatile int sink, three = 3;
int a[400], b[400], grid[24][24];
unsigned char bytes[64];
static const int sizes[4] = {20, 40, 60, 80};

static __attribute__((noinline)) int leaf(int x) { return x * 5 + sink; }
KEEP void other(void) { sink++; }
KEEP void set(int *p) { *p = three + 40; }

KEEP void fixed_across_leaf(void) { FOR(i, 0, 300) a[i] = leaf(b[i]); }
KEEP void fixed_hoisted(void) { FOR(r, 0, 30) { for (int i = 98; i >= 0; i--) a[i + 1] = a[i] + b[i]; other(); } }
KEEP void fixed_carried(void) { FOR(r, 0, 10) FOR(i, 37 * r, 37 * r + 37) sink = a[i]; }
KEEP void fixed_triangle(void) { FOR(r, 0, 23) FOR(c, 0, r + 1) sink = grid[r][c]; }
KEEP void fixed_vector_triangle(void) { FOR(r, 0, 24) FOR(c, r, 24) grid[r][c] += b[c]; }
KEEP void fixed_pyramid(void) { FOR(r, 0, 19) FOR(c, 0, r) FOR(k, 0, c) sink = k; }
KEEP void fixed_remainder(void) { FOR(i, 0, 397) a[i] += b[i]; }
KEEP void fixed_halving(void) { for (unsigned n = 1u << 29; n; n >>= 1) other(); }
KEEP void fixed_doubling(void) { for (int n = 1; n < 200; n *= 2) FOR(i, 0, n) sink = i; }
KEEP void fixed_narrow(void) { for (unsigned char i = 250; i != 90; i++) other(); }
KEEP void fixed_volatile(void) { for (volatile int i = 0; i < 100; i++); }
KEEP void fixed_pointer(int *p) { for (int *end = p + 90; p < end; p += 3) sink = *p; }
KEEP void fixed_table(void) { FOR(k, 0, 4) { int n = sizes[k]; FOR(i, 0, n) sink = i; } }
KEEP void fixed_checked(void) { FOR(i, 0, 200) { if (b[i] < 0) __builtin_trap(); sink = b[i]; } }
KEEP void fixed_after_data(void) { while (sink & 64) other(); FOR(i, 0, 150) other(); }
KEEP unsigned fixed_bits(void) {
    unsigned c = ~0u;
    FOR(i, 0, 64) { c ^= bytes[i]; FOR(k, 0, 8) c = c & 1 ? c >> 1 ^ 0xEDB88320 : c >> 1; }
    return c;
}
KEEP void fixed_spilled(void) {
    FOR(i, 0, 2) FOR(j, 0, 3) FOR(k, 0, 2) FOR(l, 0, 40) {
#ifdef __x86_64__
        __asm__ volatile("" : : : "rbx", "rcx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15");
#endif
        other();
    }
}

KEEP void free_argument(int n) { FOR(i, 0, n) sink = i; }
KEEP void free_bound_by_callee(void) { int n = 10; set(&n); FOR(i, 0, n) sink = i; }
KEEP void free_counter_by_callee(void) { FOR(i, 0, 42) { other(); if (i == 5) set(&i); } }
KEEP void free_through_pointer(void) { int n = 50, *volatile p = &n; FOR(i, 0, n) *p = 30; }
KEEP void free_in_array(void) { int n[5] = {50, 50, 50, 50, 50}; n[three] = 7; FOR(i, 0, n[3]) sink = i; }
KEEP void free_break(void) { FOR(i, 0, 50) if (i > three + 20) break; }
KEEP void free_either(void) { int n = 60; if (three) { other(); n = 70; } FOR(i, 0, n) other(); }

void *memcpy(void *to, const void *from, __SIZE_TYPE__ size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

KEEP void run(void) {
    fixed_across_leaf(), fixed_hoisted(), fixed_carried(), fixed_triangle(), fixed_vector_triangle();
    fixed_pyramid(), fixed_remainder(), fixed_halving(), fixed_doubling(), fixed_narrow(), fixed_volatile();
    fixed_pointer(a + three), fixed_table(), fixed_checked(), sink = 0, fixed_after_data(), sink = fixed_bits();
    fixed_spilled(), free_argument(three + 30), free_bound_by_callee(), free_counter_by_callee();
    free_through_pointer(), free_in_array(), free_break(), free_either();
}

#ifdef __x86_64__
__attribute__((force_align_arg_pointer))
#endif
void _start(void) {
    run();
#if defined(__x86_64__)
    __asm__ volatile("mov $60, %eax; xor %edi, %edi; syscall");
#elif defined(__aarch64__)
    __asm__ volatile("mov x8, 93; mov x0, 0; svc 0");
#else
    __asm__ volatile(".syntax unified; movs r7, #1; movs r0, #0; svc 0");
#endif
}
