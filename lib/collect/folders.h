/* Finding a job's spool from its trace, and removing it when the job is over. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

#include "spool/layout.h"

/* Opens the folder for readdir(). Returns NULL on an error. */
DIR *open_listing(int folder_fd);

/* Returns NULL unless the file is a job's file of this version or of an earlier release. */
struct spool_job *map_spool_job(int job_fd, bool writable);
void unmap_spool_job(struct spool_job *job);

/* Returns 0 if the file is not a job's file of any version. */
uint64_t read_spool_version(int job_fd);

/* Opens the spool's folder, which the pointer file TRACE.live/spool names, or returns -1. If that
 * file exists, *place is set to its text, which the caller frees. */
int open_spool_folder(const char *trace, char **place);

/* Opens the folder that a path is in, for use in the *at() calls only. Returns -1 on an error. */
int open_parent(const char *path);

/* The folders are held open, so that they can still be reached if the user moves them while the job
 * runs. */
struct job_folders {
    int beside_trace, live, beside_spool, spool;
    DIR *listing; /* of the spool; opened early, as descriptors may run out later */
    char *live_name, *spool_name;
};

/* Returns false and leaves errno on an error. Call job_folders_close() in either case. */
bool job_folders_open(struct job_folders *folders, const char *spool, const char *trace);

/* Moves the .live folder next to the trace `name` in the folder `folder_fd`, or creates it again,
 * and restores any missing files in it. Returns false and leaves errno on an error. */
bool job_folders_bring_live(struct job_folders *folders, int folder_fd, const char *name);

/* Corrects the pointer file, if a spool outside the .live folder has moved. */
void job_folders_follow_spool(const struct job_folders *folders);

/* If the program removed a folder that could not be renamed, its entries were moved to a new folder
 * (record/output_folder.c). This switches the descriptors to that new folder. */
void job_folders_follow_removal(const struct job_folders *folders);

/* If the spool's folder has been deleted, creates a temporary one for the processes that join
 * later. */
void job_folders_renew_spool(struct job_folders *folders);

void job_folders_remove(const struct job_folders *folders);
void job_folders_close(struct job_folders *folders);
