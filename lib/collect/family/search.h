/* Looks through /proc for descendants that no hook has announced: the children of untraced
 * programs, and those that system() or a raw system call has started. */
#pragma once

#include "collect/family/state.h"

void search_if_due(struct collector *collector, bool at_once);
