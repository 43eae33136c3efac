/* lookups SCENARIO: prints what dlsym and dlerror say, for comparison with an untraced run. */
#include <errno.h>

#include "check.h"

#define SENTINEL_ERRNO EDOM

static const char *const hooked_names[] = {
    "cuMemAlloc_v2",
    "cuMemFree_v2",
    "cuGetProcAddress",
    "cuGetProcAddress_v2",
    "cudaMalloc",
    "cudaFree",
    "cudaGetDriverEntryPoint",
    "cudaGetDriverEntryPointByVersion_ptsz",
    NULL,
};
static const char *const other_names[] = {
    "",
    "c",
    "cu",
    "cuserid",
    "cuInit",
    "cuMemAlloc",
    "cuMemAlloc_v22",
    "cudnnCreate",
    "cudaGetDevice",
    "strtol",
    NULL,
};

static void *early_hit, *early_miss;

static void look_up_early(void)
{
    early_hit = dlsym(RTLD_NEXT, "strtol");
    early_miss = dlsym(RTLD_DEFAULT, "cuMemAlloc_v2");
}

/* Runs before every constructor. */
__attribute__((used, section(".preinit_array"))) static void (*preinit)(void) = look_up_early;

static void early(void)
{
    CHECK(early_hit == strtol && !early_miss);
}

static void leave_an_error(void)
{
    CHECK(!dlopen("libnot-there.so", RTLD_NOW));
}

/* Of a hooked name, only whether it was found, and the error without the name of its object. */
static void show_hooked(void *handle, const char *name)
{
    leave_an_error();
    errno = SENTINEL_ERRNO;
    void *found = dlsym(handle, name);
    int error_number = errno;
    const char *error = dlerror();

    printf("%s: %s, errno %d, %s\n", name, found ? "found" : "NULL", error_number,
           error ? strstr(error, "undefined symbol") : "no error");
    CHECK(!dlerror());
}

static void show_other(void *handle, const char *name)
{
    leave_an_error();
    void *found = dlsym(handle, name);
    const char *error = dlerror();
    Dl_info place;

    printf("%s: %s, %s\n", name, found && dladdr(found, &place) ? place.dli_fname : "NULL",
           error ? error : "no error");
}

static void show_all(void *library)
{
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, must_open(NULL, RTLD_LOCAL),
                       must_open("libc.so.6", RTLD_LOCAL), library};

    for (size_t i = 0; i < sizeof(handles) / sizeof(handles[0]); i++) {
        for (const char *const *name = hooked_names; *name; name++)
            show_hooked(handles[i], *name);
        for (const char *const *name = other_names; *name; name++)
            show_other(handles[i], *name);
    }
}

/* The same questions as more of CUDA comes into view. */
static void probes(void)
{
    show_all(must_open("libm.so.6", RTLD_LOCAL));
    show_all(must_open("libcuda.so.1", RTLD_LOCAL));
    show_all(must_open("libcudart.so.13", RTLD_LOCAL));
    show_all(must_open("libcuda.so.1", RTLD_GLOBAL));
    show_all(must_open("libcudart.so.13", RTLD_GLOBAL));
}

static void chained(void)
{
    void (*first)(void) = must_find(RTLD_NEXT, "chain");
    first();
}

static void local_scope(void)
{
    void *library = must_open("libchain1.so", RTLD_LOCAL);
    void *(*find_by_default)(const char *) = must_find(library, "find_by_default");

    CHECK(find_by_default("chain") == must_find(library, "chain"));
    CHECK(!dlsym(RTLD_DEFAULT, "chain"));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"early", early}, {"probes", probes}, {"chained", chained}, {"local-scope", local_scope},
        {NULL, NULL},
    };
    return run_scenario(scenarios, argc, argv);
}
