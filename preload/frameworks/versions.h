/* Notices about a loaded framework that does not call the hooks. */
#pragma once

/* Checks each loaded framework that has not been checked before. It also runs at exit. It keeps
 * errno, but takes the loader's lock. */
void check_framework_versions(void);
