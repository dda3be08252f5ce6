/* The debug information of zig's start-up code names this machine's folders. Its --strip-debug takes the symbols too. */
SECTIONS { /DISCARD/ : { *(.debug_*) } } INSERT AFTER .bss;
