/* An entry of the journal: the collector's own state, then items up to its end. */
#pragma once

enum journal_item {
    ITEM_PROCESS, /* its number, and journal/process.h; the blocks after it are this process's */
    ITEM_ENDED,   /* a process's number */
    ITEM_DEATHS,  /* these two are in journal/blocks.h */
    ITEM_BIRTHS,
    ITEM_FAMILY, /* trace/family.h */
};
