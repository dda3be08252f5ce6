/* The runner with its seccomp call left out, because qemu-user does not pass that on. For tests alone. */

#define system_call all_but_seccomp
#include "../../src/cyclecast/measure/host/runner.c"
#undef system_call

long system_call(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, long number);

long all_but_seccomp(u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, long number) {
    return number == SYS_seccomp ? 0 : system_call(a, b, c, d, e, f, number);
}
