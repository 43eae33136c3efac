/* Notices about a loaded framework that does not call the hooks. */
#pragma once

/* Looks at the frameworks that are loaded now and were not looked at before. It also runs at exit.
 * Keeps errno, but takes the loader's lock. */
void check_framework_versions(void);
