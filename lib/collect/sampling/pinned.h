/* The part of a process's RSS that the driver has mapped for its pinned blocks. */
#pragma once

#include "collect/sampling/proc.h"
#include "spool/records.h"
#include "trace/resident.h"

struct tracked;

/* All zeros is the initial state. */
struct pinned_watch {
    /* The largest mapping that the driver has made since its last block. */
    struct driver_mapping {
        uint64_t start, size;
        enum driver_pages pages;
    } latest;
    enum driver_pages pages; /* of the mapping in which a pinned block was last seen to lie */
    /* The pinned bytes without registered blocks, and the space's number of events when they were
     * counted. */
    uint64_t bytes, events;
};

void pinned_note_mapping(struct pinned_watch *watch, struct driver_mapping mapping);

/* Call for each block that the driver makes. */
void pinned_note_block(struct pinned_watch *watch, uint64_t address, bool is_pinned);

/* Fills in the sample's pinned and pinned_shared. */
void pinned_split(struct tracked *process, struct resident_sample *sample);
