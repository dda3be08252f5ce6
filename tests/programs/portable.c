/* Compiles for any system without headers: a call in a loop, a jump table, imports and a counted loop. */
extern int puts(const char *);
extern void abort(void);
extern int scale;

static __attribute__((noinline)) int helper(int x) { return x * 3 + scale; }

int sum(int *p, int n) {
    int total = 0;
    for (int i = 0; i < n; i++) total += helper(p[i]);
    return total;
}

int pick(int k, int x) {
    switch (k) {
    case 0: return x + 9;
    case 1: return puts("one; # // /* two") + 1;
    case 2: return x * 5;
    case 3: return helper(x) * 7;
    case 4: abort();
    case 5: return x ^ 77;
    }
    return 0;
}

int counted(volatile int *p) {
    int total = 0;
    for (int i = 0; i < 1000; i++) total += helper(*p);
    return total;
}
