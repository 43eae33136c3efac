/* Calls libnew_tensors.c, and prints the arguments that it received. */
#include "new_tensors.h"

#include <stdio.h>

int main(void)
{
    struct tensor first = empty((struct sizes){(int64_t[]){2, 3}, 2}, 11, 12, 6, 257);
    struct tensor second = empty_strided((struct sizes){(int64_t[]){4, 5}, 2},
                                         (struct sizes){(int64_t[]){1, 4}, 2}, 13, 14, 4);

    printf("empty %s\nstrided %s\n", first.arguments, second.arguments);
    return 0;
}
