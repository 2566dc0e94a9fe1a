// The tree of folders and files, with a hash table so that a large folder is as quick to search as a small one.
#include "nodes.h"

static struct {
  node **buckets;
  size_t bucket_count, node_count;
  uint32_t last_number;
} table;

static node **bucket_of(const node *folder, const char *name, size_t length) {
  uint32_t hash = 2166136261u ^ folder->number * 2654435761u; // This is FNV-1a, started from the folder's number.
  for (size_t i = 0; i < length; i++) hash = (hash ^ (unsigned char)name[i]) * 16777619u;
  return &table.buckets[(hash ^ hash >> 15) & (table.bucket_count - 1)];
}

static void add_to_bucket(node *added) {
  node **bucket = bucket_of(added->parent, added->name, strlen(added->name));
  added->next_in_bucket = *bucket;
  *bucket = added;
}

static void grow_table(void) {
  node **old = table.buckets;
  size_t old_count = table.bucket_count;
  table.bucket_count = old_count ? 2 * old_count : 32;
  table.buckets = allocate_zeros(table.bucket_count * sizeof *old);
  for (size_t i = 0; i < old_count; i++) {
    for (node *each = old[i], *next; each; each = next) {
      next = each->next_in_bucket;
      add_to_bucket(each);
    }
  }
  free(old);
}

static void attach(node *child, node *folder, const char *name, size_t length) {
  char *copy = memcpy(allocate_zeros(length + 1), name, length);
  free(child->name);
  child->name = copy;
  child->parent = folder;
  child->next = NULL;
  child->previous = folder->last;
  *(folder->last ? &folder->last->next : &folder->first) = child;
  folder->last = child;
  if (++table.node_count > table.bucket_count) grow_table();
  add_to_bucket(child);
}

static void detach(node *child) {
  node *folder = child->parent, **link = bucket_of(folder, child->name, strlen(child->name));
  while (*link != child) link = &(*link)->next_in_bucket;
  *link = child->next_in_bucket;
  table.node_count--;
  *(child->previous ? &child->previous->next : &folder->first) = child->next;
  *(child->next ? &child->next->previous : &folder->last) = child->previous;
  child->parent = NULL;
}

node *node_child(const node *folder, const char *name, size_t length) {
  if (!folder->first) return NULL;
  for (node *each = *bucket_of(folder, name, length); each; each = each->next_in_bucket) {
    if (each->parent == folder && !strncmp(each->name, name, length) && !each->name[length]) return each;
  }
  return NULL;
}

// With no folder, this makes the root. A node counts as one of its own users for as long as it is in the tree.
node *node_new(node *folder, const char *name, size_t length, node_kind kind) {
  node *made = allocate_zeros(sizeof *made);
  *made = (node){.kind = kind, .number = ++table.last_number, .users = 1, .is_writable = folder && folder->is_writable};
  if (folder) attach(made, folder, name, length);
  return made;
}

void node_move(node *moved, node *folder, const char *name, size_t length) {
  detach(moved);
  attach(moved, folder, name, length);
}

void node_remove(node *removed) {
  detach(removed);
  node_release(removed);
}

void node_release(node *used) {
  if (--used->users) return;
  contents_resize(&used->bytes, 0);
  free(used->bytes.blocks);
  free(used->name);
  free(used);
}

node *node_after(const node *current, const node *top) {
  if (current->first) return current->first;
  while (current != top && !current->next) current = current->parent;
  return current == top ? NULL : current->next;
}

int node_path(const node *inner, const node *top, char *to, size_t room) {
  size_t size = inner == top; // This counts the zero byte, which otherwise takes the place of a last slash.
  for (const node *each = inner; each != top && size <= room; each = each->parent) size += strlen(each->name) + 1;
  if (size > room) return -ERANGE;
  char *at = to + size - 1;
  *at = '\0';
  for (const node *each = inner; each != top; each = each->parent) {
    size_t length = strlen(each->name);
    memcpy(at -= length, each->name, length);
    if (at != to) *--at = '/';
  }
  return size - 1;
}
