#include "record/seccomp.h"

#include <errno.h>
#include <string.h>

#include "base/affixes.h"
#include "record/environment.h"
#include "record/lifecycle.h"
#include "record/seccomp_trial.h"
#include "record/stacks/capture.h"
#include "record/stacks/code.h"
#include "record/stacks/readable.h"
#include "spool/system.h"
#include "spool/system_filters.h"

/* This much of the thread's stack is checked for readability in advance, because the filter may
 * forbid later checks. */
#define STACK_AHEAD (64 << 10)

static char variable[sizeof(FILTERS_VARIABLE) + FILTERS_TEXT_SIZE];

size_t room_for_filters(char *const environment[])
{
    size_t count = 0;
    bool is_traced = false;

    for (; variable[0] && environment && environment[count]; count++)
        is_traced |= starts_with(environment[count], "LD_PRELOAD=");
    return is_traced ? count + 2 : 1;
}

char *const *with_filters(char *const environment[], char **room, size_t size)
{
    size_t count = 0;

    if (size == 1)
        return environment;
    for (; count + 2 < size && *environment; environment++) {
        if (!starts_with(*environment, FILTERS_VARIABLE "="))
            room[count++] = *environment;
    }
    room[count++] = variable;
    room[count] = NULL;
    return room;
}

static void export_filters(void)
{
    filters_to_text(variable + sizeof(FILTERS_VARIABLE));
    memcpy(variable, FILTERS_VARIABLE "=", sizeof(FILTERS_VARIABLE));
    environment_put(variable);
}

/* The first digit of the field's value, or 0 without one. */
static char status_digit(const char *status, const char *name)
{
    const char *field = strstr(status, name);

    return field ? field[strlen(name)] : '\0';
}

/* This reads /proc, because the filter may forbid prctl(). The variable is ignored if there is no
 * filter, because launchers copy it to other machines. */
void learn_inherited_filters(bool creates_job)
{
    static char status[4096];
    const char *inherited = environment_get(FILTERS_VARIABLE);

    status[sys_read_file("/proc/self/status", status, sizeof(status) - 1)] = '\0';

    char mode = status_digit(status, "\nSeccomp:\t");
    if (inherited && mode != '0') {
        filters_from_text(inherited);
        export_filters();
    }
    if (creates_job && mode == '2' && find_fatal_calls())
        export_filters();
    if (mode)
        sys_watch_for_filters(mode != '0', status_digit(status, "\nNoNewPrivs:\t") != '0');
}

/* Does now the set-up that recording would otherwise do on demand, when the filter may forbid
 * it. */
static void prepare_recording(void)
{
    if (current_phase() != PHASE_RECORDING || !reserve(1))
        return;
    sys_getpid();
    spool_grow_ahead(&recorder->writer);
    own_stack((uintptr_t)__builtin_frame_address(0) - STACK_AHEAD);
    stack_of_calls();
    load_unwinder();
}

/* In strict mode, reading the time-stamp counter raises a fault. So do the precise clocks, which
 * use it. */
static void enter_strict_mode(void)
{
    prepare_estimates(&recorder->clock);
    unique_stamp();
    recorder->reads_counter = false;
    filters_set_strict(true);
}

/* If an earlier filter forbids the check, the program's pointer is trusted. */
static bool can_be_read(const void *start, size_t size)
{
    return start && !is_unmapped(start) && !is_unmapped((const char *)start + size - 1);
}

struct confinement before_confinement(const struct sock_fprog *program, bool for_all_threads)
{
    struct confinement confinement = {.is_strict = !program};

    if (program &&
        !(can_be_read(program, sizeof(*program)) && program->len && program->len <= BPF_MAXINSNS &&
          can_be_read(program->filter, program->len * sizeof(*program->filter))))
        return confinement;

    int saved = errno;
    if (enter_hook()) {
        prepare_recording();
        leave_hook();
    }
    if (program) {
        /* The first call may have to map a larger environment. */
        export_filters();
        confinement.filter = filters_add(program->filter, program->len, for_all_threads);
    } else {
        enter_strict_mode();
    }
    if (for_all_threads)
        sys_await_calls();
    errno = saved;
    return confinement;
}

void after_confinement(struct confinement confinement, bool succeeded)
{
    int saved = errno;

    if (confinement.is_strict)
        filters_set_strict(succeeded);
    else if (!succeeded)
        filters_withdraw(confinement.filter);
    else
        export_filters();
    errno = saved;
}
