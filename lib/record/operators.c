#include "record/operators.h"

uint32_t with_operators(uint32_t calls)
{
    return calls;
}

uint32_t borrowed_calls(void)
{
    return 0;
}
