"""A small library whose names and source lines hold markup, a formula and terminal escapes."""

import subprocess

MARKUP = "</script><img src=x onerror=alert(1)>=1+1\x1b[31m"
FILE = "<img src=x onerror=alert(2)>\x1b[2J.c"
SOURCE = f"""\
unsigned hash(const char *c) {{
  unsigned h = 1;
  for (; *c; c++)
    h = (h ^ *c) * 16777619u; /* {MARKUP} */
  return h;
}}
void scale(float *restrict out, const float *in, float by, long n) {{
  for (long i = 0; i < n; i++)
    out[i] = in[i] / by;
}}
void external(unsigned);
void each(const char **words) {{
  for (; *words; words++)
    external(hash(*words));
}}
int leaf(int x) {{ return x * x + 3; }}
#ifdef EXTRA
long EXTRA(long a, long b) {{ return a / b + (a << 3); }}
#endif
"""


def hostile_object(folder, name="code.o", flags="-O2"):
    """`hash` is renamed to MARKUP."""
    if not (folder / FILE).exists():  # or it would be newer than an earlier build
        (folder / FILE).write_text(SOURCE)
    subprocess.run(
        ["gcc", "-g", "-fno-inline", *flags.split(), "-c", FILE, "-o", name], cwd=folder, check=True
    )
    subprocess.run(["llvm-objcopy-22", f"--redefine-sym=hash={MARKUP}", name], cwd=folder, check=True)
    return folder / name
