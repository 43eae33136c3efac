/* Formats numbers for people to read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/phrase.h"

struct phrase show_bytes(uint64_t bytes);                /* 512 B, 1.50 KiB, 14.9 GiB, 392 MiB */
struct phrase show_size(uint64_t bytes, bool estimated); /* the same; an estimate is ~392 MiB */
struct phrase show_count(uint64_t count);                /* 41,870 */
struct phrase show_short_count(uint64_t count); /* the same, but 1.2e12 beyond 11 columns */
struct phrase show_duration(uint64_t micros); /* 850 us, 12.5 ms, 3.20 s, 3 min 10 s, 9 h 05 min */
struct phrase show_share(uint64_t part, uint64_t whole); /* 54%; 0% and 100% only if exact */

/* 1 step, 2 steps */
struct phrase show_amount(uint64_t count, const char *one, const char *several);
