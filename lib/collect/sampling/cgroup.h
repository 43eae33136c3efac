/* The memory cgroup around this process, of version 1 or 2. It is only ever read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros means that there is no cgroup. Every function below accepts that. */
struct cgroup {
    char *folder;
    const struct cgroup_files *files;
    size_t top_length; /* the length of the path of its outermost visible ancestor */
    /* The length of the path of the ancestor that has the tightest limit, or of the whole path. */
    size_t limited_length;
};

/* `proc` is a folder such as /proc/self, which holds `cgroup` and `mountinfo`. */
struct cgroup cgroup_of(const char *proc);

/* Opens the cgroup in this folder. The folders above it count as its ancestors if they are cgroups
 * too. */
struct cgroup cgroup_at(const char *folder);

/* Each is UINT64_MAX if there is no such limit. */
struct cgroup_limits {
    uint64_t
        /* Lower than `killing` if it comes from memory.high, which only slows the job down. */
        tightest;
    uint64_t killing;
};

/* After this call, cgroup_usage() and cgroup_held() describe the cgroup that has the tightest
 * limit. */
struct cgroup_limits cgroup_limits(struct cgroup *cgroup);

/* These return 0 if the figure is unknown. cgroup_held() leaves out the caches that the kernel can
 * drop. */
uint64_t cgroup_usage(const struct cgroup *cgroup);
uint64_t cgroup_held(const struct cgroup *cgroup);

/* How many of its processes the out-of-memory killer has ended. Returns false if unknown. */
bool cgroup_oom_kills(const struct cgroup *cgroup, uint64_t *kills);

void cgroup_clear(struct cgroup *cgroup);
