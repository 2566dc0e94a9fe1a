// What posix.c takes from the files beside it.
#ifndef SANDPOOL_POSIX_H
#define SANDPOOL_POSIX_H

#include "files/files.h"

// permissions.c
int stat_with_permissions(int folder, const char *path, struct stat *facts);
// Gives a file or a folder that has just been made the permissions asked for, less the umask.
void give_first_permissions(int folder, const char *path, int permissions);

// sqlite.c
void look_for_log(int file, const char *path);
int read_database(int file, char *to, size_t count);

#endif
