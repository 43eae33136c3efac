/* One link of a chain of libraries that each define a function and call the next one's. */
#include "check.h"

void chain(void);
void *find_by_default(const char *name);

void chain(void)
{
    static int calls;
    void (*next)(void) = dlsym(RTLD_NEXT, "chain");
    const char *error = dlerror();
    Dl_info self;

    CHECK(++calls == 1 && dladdr(&calls, &self));
    printf("%s: %s\n", basename(self.dli_fname), error ? error : "no error");
    if (next)
        next();
}

void *find_by_default(const char *name)
{
    void *volatile found = dlsym(RTLD_DEFAULT, name); /* volatile, so that this is no tail call */
    return found;
}
