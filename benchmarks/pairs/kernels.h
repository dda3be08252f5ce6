/* Every kernel has one signature, so that one driver can time them all. The arrays do not overlap, but
   only kernels that say `restrict` let the compiler know. Each holds 16 KiB of noise, which as floats,
   or as doubles, lies between 0.5 and 2. */
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define KERNEL(name, A, B, C) void name(A a, B b, C c, int n)
