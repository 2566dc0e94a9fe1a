// Permissions, which are kept and reported so that copies and archives have the right ones. As for root on Linux, they
// deny nothing.
#include <stdlib.h>
#include <string.h>

#include "posix.h"

enum { PERMISSIONS = 07777, IS_SET = 010000 };

static uint16_t *by_inode; // The file system never uses an inode's number twice.
static size_t inode_count;
static uint32_t mask = 022;

// This is in guest.wit, as is the next.
EXPORT("set-permissions") void set_permissions(uint32_t inode, uint32_t permissions) {
  if (inode >= inode_count) {
    size_t count = 2 * inode + 1;
    if (!(by_inode = realloc(by_inode, count * sizeof *by_inode))) __builtin_trap(); // The worker reports why.
    memset(by_inode + inode_count, 0, (count - inode_count) * sizeof *by_inode);
    inode_count = count;
  }
  by_inode[inode] = IS_SET | (permissions & PERMISSIONS);
}

EXPORT("set-umask") uint32_t set_umask(uint32_t new_mask) {
  uint32_t before = mask;
  mask = new_mask & 0777;
  return before;
}

int stat_with_permissions(int folder, const char *path, struct stat *facts) {
  int error = fs_stat(folder, path, facts);
  if (!error && facts->st_ino < inode_count && by_inode[facts->st_ino]) {
    facts->st_mode = (facts->st_mode & ~PERMISSIONS) | (by_inode[facts->st_ino] & PERMISSIONS);
  }
  return error;
}

void give_first_permissions(int folder, const char *path, int permissions) {
  struct stat facts;
  if (!fs_stat(folder, path, &facts)) set_permissions(facts.st_ino, permissions & ~mask);
}
