/* A library whose frames lie beneath a caller's function. Builds with different FRAME_BYTES have
 * the same code addresses and different frames. */
#ifndef FRAME_BYTES
#define FRAME_BYTES 16
#endif

void call_back(void (*function)(const void *), const void *argument, int depth);

__attribute__((noinline)) void call_back(void (*function)(const void *), const void *argument,
                                         int depth)
{
    volatile char local[FRAME_BYTES];

    local[0] = 0;
    if (depth)
        call_back(function, argument, depth - 1);
    else
        function(argument);
    (void)local[0];
}
