/* The memory cgroup around this process, of version 1 or 2. It is only ever read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is none, and every call below takes that. */
struct cgroup {
    char *folder;
    const struct cgroup_files *files;
    size_t top_length;     /* of the folder's outermost ancestor that can be seen */
    size_t limited_length; /* of the one whose limit is the tightest, or of the folder */
};

/* `proc` is a folder such as /proc/self, which holds `cgroup` and `mountinfo`. */
struct cgroup cgroup_of(const char *proc);

/* The cgroup in this folder, within those of the folders above it that are cgroups too. */
struct cgroup cgroup_at(const char *folder);

/* Either is UINT64_MAX if there is none. */
struct cgroup_limits {
    uint64_t
        tightest; /* below the next if it is a memory.high, where the job is only slowed down */
    uint64_t killing;
};

/* The next two calls then describe the cgroup that has the tightest. */
struct cgroup_limits cgroup_limits(struct cgroup *cgroup);

/* 0 if unknown. The second leaves out what the kernel can drop. */
uint64_t cgroup_usage(const struct cgroup *cgroup);
uint64_t cgroup_held(const struct cgroup *cgroup);

/* How many of its processes the out-of-memory killer has ended. Returns false if unknown. */
bool cgroup_oom_kills(const struct cgroup *cgroup, uint64_t *kills);

void cgroup_clear(struct cgroup *cgroup);
