/* A shared ASan runtime aborts the program unless it is the first library that dl_iterate_phdr()
 * lists. It checks this before any constructor has run, so our library is left out of the list
 * until then. ASan's options are not changed, and its malloc still gets every call. */
#include <link.h>
#include <stdatomic.h>

#include "hooks.h"
#include "next.h"
#include "own_work.h"

typedef int visitor(struct dl_phdr_info *object, size_t size, void *argument);

extern const char address_sanitizer __asm__("__asan_init") __attribute__((weak));
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static int (*_Atomic real_iterate)(visitor *visit, void *argument);
static atomic_bool is_loaded;

static void find_real_iterate(void)
{
    if (atomic_load(&real_iterate))
        return;

    struct own_work work = own_work_begin();
    atomic_store(&real_iterate, next_symbol("dl_iterate_phdr"));
    own_work_end(work);
}

void prepare_sanitizer_hook(void)
{
    find_real_iterate();
}

__attribute__((constructor)) static void note_loaded(void)
{
    atomic_store(&is_loaded, true);
}

struct visit {
    visitor *visit;
    void *argument;
};

static int visit_unless_ours(struct dl_phdr_info *object, size_t size, void *argument)
{
    const struct visit *visit = argument;

    return object->dlpi_addr == (uintptr_t)&own_header
               ? 0
               : visit->visit(object, size, visit->argument);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
EXPORT int dl_iterate_phdr(visitor *visit, void *argument)
{
    find_real_iterate();
    if (&address_sanitizer && !atomic_load(&is_loaded))
        return atomic_load(&real_iterate)(visit_unless_ours, &(struct visit){visit, argument});
    return atomic_load(&real_iterate)(visit, argument);
}
