#include "base/own_tool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/memory.h"

char *installed_path(const char *relative)
{
    char *self = realpath("/proc/self/exe", NULL);

    if (!self) /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel passes it as a number */
        self = realpath((const char *)getauxval(AT_EXECFN), NULL);
    for (int level = 0; self && level < 2 && strrchr(self, '/'); level++)
        *strrchr(self, '/') = '\0';

    char *path = must_format("%s/%s", self ? self : "", relative);
    free(self);
    return path;
}
