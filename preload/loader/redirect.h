/* Puts wrappers in the place of the definitions that have just been loaded. */
#pragma once

/* Call it with the loader's lock, after objects_update(). It sets errno. */
void redirect_new_definitions(void);
