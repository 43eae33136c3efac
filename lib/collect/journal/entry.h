/* An entry of the journal: the collector's own state, then items up to its end. */
#pragma once

enum journal_item {
    /* A process's number, and what put_tracked() writes. The blocks that follow belong to this
     * process. */
    ITEM_PROCESS,
    ITEM_ENDED,  /* a process's number */
    ITEM_DEATHS, /* these two are in journal/blocks.h */
    ITEM_BIRTHS,
    ITEM_FAMILY, /* trace/family.h */
};
