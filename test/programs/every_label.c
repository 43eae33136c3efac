/* Writes each kind of record for labels, as a seed for the fuzzers. It needs the copy of the
 * library that has test/frameworks/label_calls.c. */
#include <dlfcn.h>

int main(void)
{
    void (*every_record)(void) = dlsym(RTLD_DEFAULT, "script_every_record");

    if (!every_record)
        return 1;
    every_record();
    return 0;
}
