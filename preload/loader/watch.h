/* Noticing that objects have been loaded or unloaded. */
#pragma once

/* Updates the table of objects, and redirects the definitions of the new ones. It takes the
 * loader's lock and clears dlerror(), so call it only where the program's call does both. */
void notice_objects(void);

/* Call it before dlclose(). It makes sure of the objects that the hooks need to stay. */
void prepare_for_unloading(void);
