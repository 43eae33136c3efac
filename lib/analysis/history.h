#pragma once

struct history;

/* Takes NULL too. */
void history_free(struct history *history);
