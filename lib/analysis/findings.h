#pragma once

struct findings;

/* Takes NULL too. */
void findings_free(struct findings *findings);
