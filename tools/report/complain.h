#pragma once

/* One line on stderr, with the tool's name before it. All of it is escaped. */
__attribute__((format(printf, 1, 2))) void complain(const char *format, ...);
