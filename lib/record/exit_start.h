/* The instant at which a process's work ends and its exit begins. An exit frees what the work held
 * and touches the code of every library, so its real memory says little about the work. */
#pragma once

#include "record/state.h"

/* A program that only embeds the interpreter may go on after it has finalized that. */
extern HIDDEN bool program_is_python;

void ask_python_about_exit(void);

/* CPython frees its objects before it calls exit(), and makes no call that announces this. So it is
 * asked before each free. Call while muted. It keeps errno. */
static inline void look_for_python_exit(void)
{
    if (unlikely(program_is_python))
        ask_python_about_exit();
}
