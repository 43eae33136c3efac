#pragma once

struct observer;

/* The observers that every analysis runs, in order. The list ends with NULL. */
extern const struct observer *const standard_observers[];
