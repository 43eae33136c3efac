/* The seccomp filters that are known to confine this process. The kernel does not show them, so
 * each is copied before it is installed. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>

/* Carries the filters across an exec. */
#define FILTERS_VARIABLE "MEMTRACE_SECCOMP"
#define MAX_FILTER_STEPS 6144
#define MAX_FILTERS 64
#define FILTERS_TEXT_SIZE (2 * sizeof(struct sock_filter) * MAX_FILTER_STEPS + MAX_FILTERS + 1)

struct filter;

/* Call this for a filter that the calling thread is about to install. Withdraw it if the kernel
 * rejects it. */
struct filter *filters_add(const struct sock_filter *program, size_t length, bool for_all_threads);
void filters_withdraw(struct filter *filter);

/* Strict mode applies only to the calling thread. */
void filters_set_strict(bool is_strict);
bool filters_are_strict(void);

enum verdict {
    VERDICT_NONE, /* no known filter applies to this thread */
    VERDICT_SAFE, /* the call may fail, but does no other harm */
    VERDICT_FORBIDDEN,
};

enum verdict filters_judge(const struct seccomp_data *call);

/* Convert the filters to and from the variable's value. A malformed value forbids every call. */
void filters_to_text(char text[FILTERS_TEXT_SIZE]);
void filters_from_text(const char *text);
