#include "record/settings.h"

#include <string.h>

#include "base/memory.h"
#include "base/quantity.h"
#include "record/environment.h"
#include "record/say.h"

struct settings settings;

static bool is_one_of(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, words[i]) == 0)
            return true;
    }
    return false;
}

static bool read_switch(const char *text, void *value)
{
    static const char *const offs[] = {"0", "no", "off", "false"};

    *(bool *)value = !is_one_of(text, offs, COUNT_OF(offs));
    return true;
}

static bool read_path(const char *text, void *value)
{
    *(const char **)value = text;
    return true;
}

static bool read_pattern(const char *text, void *value)
{
    for (const char *at = strchr(text, '%'); at; at = strchr(at + 2, '%')) {
        if (!at[1] || !strchr("hpr%", at[1]))
            return false;
    }
    return read_path(text, value);
}

static bool read_size(const char *text, void *value)
{
    return parse_size(text, value);
}

static bool read_steps(const char *text, void *value)
{
    uint64_t steps;

    if (!parse_count(text, &steps))
        return strcasecmp(text, "none") == 0;
    if (steps)
        *(uint64_t *)value = steps;
    return steps > 0;
}

static bool read_clock(const char *text, void *value)
{
    *(bool *)value = strcmp(text, "system") == 0;
    return *(bool *)value || strcmp(text, "auto") == 0;
}

static bool read_stacks(const char *text, void *value)
{
    static const char *const modes[] = {
        [STACKS_AUTO] = "auto", [STACKS_ALL] = "all", [STACKS_NONE] = "none"};

    for (enum stack_mode mode = 0; mode < COUNT_OF(modes); mode++) {
        if (strcasecmp(text, modes[mode]) == 0) {
            *(enum stack_mode *)value = mode;
            return true;
        }
    }
    return false;
}

static const struct {
    const char *name;
    bool (*read)(const char *text, void *value);
    void *value;
    const char *expected;
} variables[] = {
    {"MEMTRACE_DISABLE", read_switch, &settings.disabled, ""},
    {"MEMTRACE_QUIET", read_switch, &settings.quiet, ""},
    {"MEMTRACE_OUTPUT", read_pattern, &settings.output,
     "a path in which each % is part of %h, %p, %r or %%"},
    {"MEMTRACE_SPOOL", read_path, &settings.spool, ""},
    {"MEMTRACE_MAX_SIZE", read_size, &settings.max_size, "a size such as 256M"},
    {"MEMTRACE_MAX_STEPS", read_steps, &settings.max_steps, "a whole number of at least 1"},
    {"MEMTRACE_STACKS", read_stacks, &settings.stacks, "auto, all or none"},
    {"MEMTRACE_PROBE", read_switch, &settings.probe, ""},
    {"MEMTRACE_CLOCK", read_clock, &settings.system_clock, "auto or system"},
};

void settings_read(bool complain)
{
    settings = (struct settings){.max_size = 256 << 20, .max_steps = UINT64_MAX, .probe = true};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *text = environment_get(variables[i].name);

        if (text && !variables[i].read(text, variables[i].value) && complain)
            say("ignoring %s=%.200s and using the default. Set it to %s.", variables[i].name, text,
                variables[i].expected);
    }
}
