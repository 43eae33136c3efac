#include "record/python/layout.h"

static const struct python_layout layouts[] = {
    {
        .minor = 9,
        .thread = {.frame = 24},
        .frame = {.previous = 24, .code = 32, .instruction = 104, .locals = 360},
        .code = {.size = 176, .file = 104, .name = 112, .first_line = 40, .lines = 120},
        .string = {.ascii = 48, .compact = 72},
        .tuple_items = 24,
    },
    {
        .minor = 10,
        .thread = {.frame = 24, .call = 48, .root_call = 264},
        .call = {.previous = 8},
        .frame = {.previous = 24, .code = 32, .instruction = 96, .locals = 352},
        .code = {.size = 176, .file = 104, .name = 112, .first_line = 40, .lines = 120},
        .string = {.ascii = 48, .compact = 72},
        .tuple_items = 24,
    },
    {
        .minor = 11,
        .thread = {.call = 56},
        .call = {.frame = 8, .previous = 16},
        .frame = {.previous = 48,
                  .code = 32,
                  .instruction = 56,
                  .owner = 69,
                  .is_entry = 68,
                  .locals = 72},
        .code = {.size = 184,
                 .file = 112,
                 .name = 128,
                 .first_line = 72,
                 .lines = 136,
                 .first_traceable = 168},
        .string = {.ascii = 48, .compact = 72},
        .tuple_items = 24,
    },
    {
        .minor = 12,
        .thread = {.call = 56},
        .call = {.frame = 0},
        .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70, .locals = 72},
        .code = {.size = 192,
                 .file = 112,
                 .name = 128,
                 .first_line = 68,
                 .lines = 136,
                 .first_traceable = 176},
        .string = {.ascii = 40, .compact = 56},
        .tuple_items = 24,
    },
    {
        .minor = 13,
        .thread = {.frame = 72},
        .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70, .locals = 72},
        .code = {.size = 200,
                 .file = 112,
                 .name = 128,
                 .first_line = 68,
                 .lines = 136,
                 .first_traceable = 184},
        .string = {.ascii = 40, .compact = 56},
        .tuple_items = 24,
    },
    {
        .minor = 14,
        .thread = {.frame = 72},
        .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 74, .locals = 80},
        .code = {.size = 208,
                 .file = 112,
                 .name = 128,
                 .first_line = 68,
                 .lines = 136,
                 .first_traceable = 192},
        .string = {.ascii = 40, .compact = 56},
        .tuple_items = 32,
    },
    {
        .minor = 15,
        .thread = {.frame = 72},
        .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 74, .locals = 80},
        .code = {.size = 208,
                 .file = 112,
                 .name = 128,
                 .first_line = 68,
                 .lines = 136,
                 .first_traceable = 192},
        .string = {.ascii = 40, .compact = 56},
        .tuple_items = 32,
    },
};

const struct python_layout *python_layout_of(unsigned major, unsigned minor)
{
    for (size_t index = 0; major == 3 && index < sizeof(layouts) / sizeof(*layouts); index++) {
        if (layouts[index].minor == minor)
            return &layouts[index];
    }
    return NULL;
}
