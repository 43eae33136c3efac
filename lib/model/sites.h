/* Who made one space's blocks. docs/lines.md defines the figures. */
#pragma once

#include "model/grouping.h"
#include "model/model.h"

#define MAX_MAIN_FILES 8

/* A part of a space. The shares of one table add up to the space's own figures. */
struct share {
    uint64_t at_peak_bytes;
    struct tally allocations; /* may exceed the classes where events are missing */
    struct tally classes[CLASS_COUNT];
    /* Some of it was worked out from a sample of small blocks. */
    bool peak_is_estimated, totals_are_estimated;
};

struct site_row {
    struct site site; /* unknown for what has no stack */
    struct share share;
};

struct group {
    /* Of the function, library, operator or range; NULL for the rest. Always NULL by line. */
    const char *name;
    /* By line, the line. By function, the function, with line 0. Else the group's largest site. */
    struct site site;
    const char *module; /* by library, the path of its largest file; or NULL */
    struct share share;
};

enum call_kind {
    CALL_ROOT,
    CALL_PYTHON,
    CALL_NATIVE,
    CALL_OPERATOR, /* only site.function is set */
    CALL_CUT,      /* stands for outer calls that are missing */
};

/* A node of the tree of calls. Links are indices, and 0 is none, since the root is no one's child.
 * The interpreter's native frames are left out where there are Python ones, and so are nameless
 * calls within a system's library. A parent comes before its children, and siblings are linked
 * largest first. */
struct call {
    struct site site; /* without its source */
    enum call_kind kind;
    bool is_users; /* it is no part of an installed package, the system or an allocator */
    uint32_t parent, first_child, next_sibling;
    struct share own;   /* of stacks that end here; the root's is what has no stack */
    struct share total; /* with all below it */
};

/* One line of the file of --lines, with all that it called. */
struct line_figures {
    uint32_t line;
    uint64_t level_bytes;     /* the space's highest level just after one of its allocations */
    uint64_t increment_bytes; /* the most of its blocks that were live at once */
    bool increment_is_estimated;
    struct share share;
};

enum source_state {
    SOURCE_SAME,
    SOURCE_UNVERIFIED, /* nothing tells whether it is the file that ran */
    SOURCE_CHANGED,
    SOURCE_UNREADABLE,
};

struct listing {
    const char *recorded_path; /* in the run */
    const char *path;          /* of the text */
    bool has_moved;
    enum source_state state;
    const char *problem;              /* why it is unreadable */
    ARRAY(const char *) text;         /* in UTF-8, from line 1, with tabs expanded; not escaped */
    ARRAY(struct line_figures) lines; /* in order; only those that made a block */
    size_t *text_sharers;             /* how many other listings have this text, or NULL */
};

/* Every space has one. Tables have the largest at the peak first, then the most bytes allocated. */
struct sites {
    ARRAY(struct site_row) rows;
    /* Where the first row holds most of the peak, as a wrapper of malloc does: the lines that
     * called it, at the depth where they differ. */
    ARRAY(struct site_row) callers;
    ARRAY(struct group) groups[GROUPING_COUNT]; /* with request.wants_groups */
    ARRAY(struct call) calls; /* with request.wants_calls; the first is the root */
    struct listing *listing;  /* with request.lines_of, if that file made blocks here; or NULL */
    /* With request.wants_main_files: the user's files whose lines held most, and how many made
     * blocks. */
    ARRAY(struct listing *) main_files;
    size_t users_file_count;
};

static inline bool share_is_empty(const struct share *share)
{
    return !share->at_peak_bytes && !share->allocations.count && !share->allocations.bytes;
}

void share_add(struct share *sum, const struct share *part);

/* Negative if `a` comes first in a table. */
int share_compare(const struct share *a, const struct share *b);

/* The same for qsort(), with ties broken by the site. */
int site_row_order(const void *left, const void *right);

/* These take NULL too. */
void listing_free(struct listing *listing);
void sites_free(struct sites *sites);
