/* Where a process's steps come from. */
#pragma once

enum step_source {
    STEPS_NONE,
    STEPS_API,
    STEPS_NAMED,
    STEPS_OPTIMIZER,
    STEPS_DETECTED,
};

struct stepping {
    enum step_source source;
};
