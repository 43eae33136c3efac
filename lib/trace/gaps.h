/* What a trace can lack. The first three make it incomplete. */
#pragma once

enum gap {
    GAP_EVENTS = 1,         /* by damage, a cut, a stop or a lost process */
    GAP_BLOCKS = 2,         /* the hooks missed allocations, as when another allocator came first */
    GAP_UNTRACED = 4,       /* a process that is more than a small helper was not traced */
    GAP_UNSEEN_PROGRAM = 8, /* nothing at all is known of a program that a process went on to */
    GAP_SAMPLES = 16,       /* RAM was not sampled throughout */
    GAP_PROCESSES = 32,     /* some processes whose events were overwritten are no longer listed */
    GAP_SUMS = 64,          /* several traces could not be added up throughout */
};
