#include "record/python/frames.h"

size_t python_frames(struct python_frame *frames, size_t capacity)
{
    (void)frames, (void)capacity;
    return 0;
}

bool python_is_evaluator(uintptr_t address)
{
    (void)address;
    return false;
}
