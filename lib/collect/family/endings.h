/* Finds out how a traced process ended that did not say so itself. */
#pragma once

#include "collect/family/state.h"

void endings_begin(const struct collector *collector, const struct tracked *process,
                   struct relative *relative);

/* Takes in the round's events, and examines each process that has just been seen dead. */
void endings_examine(struct collector *collector);

void endings_forget(struct relative *relative);
