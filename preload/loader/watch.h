/* Noticing that objects have been loaded or unloaded. */
#pragma once

/* Updates the table of objects, and redirects the definitions of the new ones. It takes the
 * loader's lock and clears dlerror(), so call it only where the program's call does both. */
void notice_objects(void);

/* Call it before dlopen(). Objects that have no _init give no sign of their loading, so they are
 * looked for at the program's next call of the loader, or at its exit. */
void prepare_for_loading(void);

/* Calls notice_objects() if nothing has since the last dlopen(). */
void notice_earlier_dlopen(const void *caller);

/* Call it before dlclose(). It makes sure of the objects that the hooks need to stay. */
void prepare_for_unloading(void);
