/* Noticing that objects have been loaded or unloaded. */
#pragma once

/* Updates the table of objects, and redirects the definitions of the new ones. It takes the
 * loader's lock and clears dlerror(), so call it only from a hook whose real function does both as
 * well. */
void notice_objects(void);

/* Call this before dlopen(). Nothing announces the loading of an object that has no _init, so the
 * table is updated at the program's next call of the loader, or at its exit. */
void prepare_for_loading(void);

/* Calls notice_objects() if it has not been called since the last dlopen(). */
void notice_earlier_dlopen(const void *caller);
