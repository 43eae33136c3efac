#pragma once

struct sites;

/* Takes NULL too. */
void sites_free(struct sites *sites);
