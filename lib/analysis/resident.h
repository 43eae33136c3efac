#pragma once

struct resident_model;
struct job_resident_model;

/* These take NULL too. */
void resident_model_free(struct resident_model *resident);
void job_resident_model_free(struct job_resident_model *resident);
