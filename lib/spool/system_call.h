/* The one way by which the library enters the kernel. */
#pragma once

/* Like syscall(), but no other preload stands in front of it. */
long sys_call(long number, ...);
