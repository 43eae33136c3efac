/* The instant at which a process's work ends and its exit begins. An exit frees what the work held
 * and touches the code of every library, so its real memory says little about the work. */
#pragma once

/* CPython frees its objects before it calls exit(), and makes no call that announces this. So the
 * slower paths of recording ask it. Call while muted. It keeps errno. */
void look_for_python_exit(void);
