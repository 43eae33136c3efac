/* Every form of new and delete, for a program and for a plugin. */
#pragma once

#include <cstdint>
#include <memtrace.h>
#include <new>

#include "own_ledger.h"

using std::align_val_t;
using std::nothrow;
using std::size_t;

static volatile size_t too_much = SIZE_MAX / 2 - 4097;

/* A block that is about to be deleted. */
static void *brief(void *block, size_t size, size_t alignment = 1)
{
    REQUIRE(block && reinterpret_cast<std::uintptr_t>(block) % alignment == 0);
    count_block(size);
    count_free(size);
    return block;
}

static void use_plain_forms(size_t size)
{
    operator delete(brief(operator new(size), size));
    operator delete[](brief(operator new[](size), size));
    operator delete(brief(operator new(size), size), size);
    operator delete[](brief(operator new[](size), size), size);
    operator delete(brief(operator new(size, nothrow), size), nothrow);
    operator delete[](brief(operator new[](size, nothrow), size), nothrow);
}

static void use_aligned_forms(size_t size, size_t alignment)
{
    auto wide = align_val_t(alignment);

    operator delete(brief(operator new(size, wide), size, alignment), wide);
    operator delete[](brief(operator new[](size, wide), size, alignment), wide);
    operator delete(brief(operator new(size, wide), size, alignment), size, wide);
    operator delete[](brief(operator new[](size, wide), size, alignment), size, wide);
    operator delete(brief(operator new(size, wide, nothrow), size, alignment), wide, nothrow);
    operator delete[](brief(operator new[](size, wide, nothrow), size, alignment), wide, nothrow);
}

/* In one step, so that small blocks can be counted. */
SCENARIO(every_form)
{
    static const size_t sizes[] = {0, 1, 64, 100, 4096, 300001}, alignments[] = {32, 64, 4096};
    static void *volatile left_live;

    memtrace_step_begin(nullptr);
    for (size_t size : sizes) {
        use_plain_forms(size);
        for (size_t alignment : alignments)
            use_aligned_forms(size, alignment);
        left_live = operator new[](size, align_val_t(64));
        REQUIRE(left_live);
        count_block(size);
    }
    operator delete(nullptr);
    memtrace_step_end();
}

template <typename Call> static bool throws(Call call)
{
    try {
        call();
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

static void *volatile never;

/* Six failures, and then a block, to show that the thread is still recorded. */
SCENARIO(failures)
{
    REQUIRE(throws([] { never = operator new(too_much); }));
    REQUIRE(throws([] { never = operator new[](too_much); }));
    REQUIRE(throws([] { never = operator new(too_much, align_val_t(64)); }));
    REQUIRE(!(never = operator new(too_much, nothrow)));
    REQUIRE(!(never = operator new[](too_much, nothrow)));
    REQUIRE(!(never = operator new[](too_much, align_val_t(64), nothrow)));
    keep(1);
}

static size_t *reserve;

static void free_reserve()
{
    give(reserve);
    keep(2);
    reserve = nullptr;
    std::set_new_handler(nullptr);
}

SCENARIO(new_handler)
{
    reserve = take(3);
    std::set_new_handler(free_reserve);
    REQUIRE(throws([] { never = operator new(too_much); }) && !reserve);

    reserve = take(4);
    std::set_new_handler(free_reserve);
    REQUIRE(throws([] { never = operator new(too_much, align_val_t(64)); }) && !reserve);
}

static void play_operators(char **words)
{
    static const struct scenario scenarios[] = {ROW(every_form), ROW(failures), ROW(new_handler)};

    play(words, scenarios, LENGTH(scenarios));
    print_ledger();
}
