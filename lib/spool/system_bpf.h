/* Runs a seccomp filter as the kernel would. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* Returns the filter's verdict, or SECCOMP_RET_KILL_THREAD for a program that is not valid. */
uint32_t run_filter(const struct sock_filter *program, size_t length,
                    const struct seccomp_data *call);
