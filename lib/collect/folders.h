/* Finding a job's spool from its trace, and removing it when the job is over. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

#include "spool/layout.h"

/* NULL on an error. */
DIR *open_listing(int folder_fd);

/* NULL if the file is no job of this version or of an earlier release. */
struct spool_job *map_spool_job(int job_fd, bool writable);
void unmap_spool_job(struct spool_job *job);

/* 0 if the file is no job of any version. */
uint64_t read_spool_version(int job_fd);

/* Opens the folder that TRACE.live points at, or returns -1. If there is a pointer, *place is set
 * to its text, which the caller frees. */
int open_spool_folder(const char *trace, char **place);

/* The folder that a path is in, for the *at() calls only. Returns -1 on an error. */
int open_parent(const char *path);

/* The descriptors keep hold of the folders, should the user move them while the job runs. */
struct job_folders {
    int beside_trace, live, beside_spool, spool;
    DIR *listing; /* of the spool; by the end there may be no descriptor to spare */
    char *live_name, *spool_name;
};

/* Returns false and leaves errno on an error. Close it also then. */
bool job_folders_open(struct job_folders *folders, const char *spool, const char *trace);

/* Moves the .live folder beside the trace `name` in that folder, or makes it anew, and adds what it
 * lacks. Returns false and leaves errno on an error. */
bool job_folders_bring_live(struct job_folders *folders, int folder_fd, const char *name);

/* Corrects the pointer, if a spool outside the .live folder has moved. */
void job_folders_follow_spool(const struct job_folders *folders);

/* Where a removed folder could not be renamed, its entries were moved to a new one
 * (record/output_folder.c). That one then takes its place here. */
void job_folders_follow_removal(const struct job_folders *folders);

/* If the spool's folder is deleted, makes a temporary one for the processes that are still to come.
 */
void job_folders_renew_spool(struct job_folders *folders);

void job_folders_remove(const struct job_folders *folders);
void job_folders_close(struct job_folders *folders);
