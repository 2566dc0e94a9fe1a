// Finds what a path names, and does all that is asked by path. The tree is made when a script first uses one.
#include "nodes.h"

enum { MAX_PATH_BYTES = 4096, MAX_NAME_BYTES = 255 };

static struct {
  node *root, *working, *scratch, *current;
  bool has_job_files;
} fs;

static node *add(node *folder, const char *name, size_t length, node_kind kind, int64_t now) {
  node *made = node_new(folder, name, length, kind);
  made->modified = now;
  return made;
}

static void set_current(node *folder) {
  folder->users++;
  if (fs.current) node_release(fs.current);
  fs.current = folder;
}

static void make_standard_folders(int64_t now) {
  static const char *const STREAMS[] = {"stdin", "stdout", "stderr", [NO_STREAM] = "null"};
  fs.root = add(NULL, "", 0, FOLDER, now);
  fs.working = add(fs.root, &WORKING_FOLDER[1], sizeof WORKING_FOLDER - 2, FOLDER, now);
  fs.scratch = add(fs.root, "tmp", 3, FOLDER, now);
  fs.working->is_writable = fs.scratch->is_writable = true;
  node *devices = add(fs.root, "dev", 3, FOLDER, now);
  for (int i = 0; i <= NO_STREAM; i++) add(devices, STREAMS[i], strlen(STREAMS[i]), STREAM, now)->stream = i;
  set_current(fs.working);
}

static void empty_folder(node *top) {
  for (node *each = top; top->first;) {
    while (each->first) each = each->first;
    node *parent = each->parent;
    node_remove(each);
    each = parent;
  }
}

static void remove_all(node *top) {
  if (!top) return;
  empty_folder(top);
  node_remove(top);
}

// Only a package's path is absolute. A file that a cell brings takes the place of whatever is in its way.
static void add_given_file(const char *path, int part, int64_t size, int64_t now) {
  node *folder = *path == '/' ? fs.root : fs.working;
  path += *path == '/';
  for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
    node *inner = node_child(folder, path, slash - path);
    bool is_folder = inner && inner->kind == FOLDER;
    if (!is_folder) remove_all(inner);
    folder->modified = now;
    folder = is_folder ? inner : add(folder, path, slash - path, FOLDER, now);
  }
  remove_all(node_child(folder, path, strlen(path)));
  folder->modified = now;
  add(folder, path, strlen(path), REGULAR, now)->bytes = (contents){.size = size, .given_size = size, .part = part};
}

// Reads the job's list of files, which `listing` in sandpool_workers/wire/files.py describes.
static void add_job_files(void) {
  int64_t now = host_now(WALL_CLOCK);
  if (!fs.root) make_standard_folders(now);
  fs.has_job_files = true;
  size_t length = host_size(PART_FILE_LIST);
  char *list = allocate_zeros(length + 1);
  host_read(PART_FILE_LIST, 0, list, length);
  for (const char *at = list; at < list + length; at += strlen(at) + 1) {
    int64_t size;
    int32_t part;
    memcpy(&size, at, sizeof size);
    memcpy(&part, at + sizeof size, sizeof part);
    add_given_file(at += sizeof size + sizeof part, part, size, now);
  }
  free(list);
}

node *working_folder(void) {
  if (!fs.has_job_files) add_job_files();
  return fs.working;
}

bool has_file_system(void) { return fs.has_job_files; }

// The worker calls this before each cell of a session. Its files cannot wait for their first use, which may come later.
EXPORT("begin_cell") void begin_cell(void) {
  rewind_stdin();
  if (host_size(PART_FILE_LIST)) add_job_files();
}

// The worker calls this before it keeps the memory as a layer, so that later jobs find only the packages' files.
EXPORT("forget_job_files") void forget_job_files(void) {
  set_current(working_folder());
  close_descriptors();
  empty_folder(fs.working);
  empty_folder(fs.scratch);
  fs.has_job_files = false;
}

static bool is_removed(const node *folder) { return !folder->parent && folder != fs.root; }

int find_place(int folder, const char *path, place *result) {
  working_folder();
  if (!*path) return -ENOENT;
  if (strlen(path) >= MAX_PATH_BYTES) return -ENAMETOOLONG;
  node *at = *path == '/' ? fs.root : fs.current;
  int error = *path == '/' || folder == AT_FDCWD ? 0 : node_of(folder, &at);
  if (error) return error;
  *result = (place){.found = at};
  for (size_t length; *(path += strspn(path, "/")); path += length) {
    if (!(at = result->found) || (at->kind == FOLDER && is_removed(at))) return -ENOENT;
    if (at->kind != FOLDER) return -ENOTDIR;
    if ((length = strcspn(path, "/")) > MAX_NAME_BYTES) return -ENAMETOOLONG;
    if (length <= 2 && !strncmp(path, "..", length)) *result = (place){.found = length == 2 && at->parent ? at->parent : at};
    else *result = (place){at, node_child(at, path, length), path, length, path[length] == '/'};
  }
  return result->must_be_folder && result->found && result->found->kind != FOLDER ? -ENOTDIR : 0;
}

static int find_node(int folder, const char *path, node **result) {
  if (!path) return node_of(folder, result);
  place at;
  int error = find_place(folder, path, &at);
  return error ? error : (*result = at.found) ? 0 : -ENOENT;
}

// A name must be UTF-8, since it may have to be returned as text.
static bool is_utf8(const char *text, size_t length) {
  for (const unsigned char *at = (const unsigned char *)text, *end = at + length; at < end;) {
    unsigned first = *at++, more = first < 0x80 ? 0 : first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
    if (!more) continue;
    uint32_t code = first & 0x3f >> more;
    for (unsigned i = 0; i < more; i++, at++) {
      if (at == end || (*at & 0xc0) != 0x80) return false;
      code = code << 6 | (*at & 0x3f);
    }
    uint32_t least = more == 1 ? 0x80 : more == 2 ? 0x800 : 0x10000;
    if (first < 0xc0 || first > 0xf4 || code < least || code > 0x10ffff || code >> 11 == 0xd800 >> 11) return false;
  }
  return true;
}

static int check_new_name(const place *at) {
  return !at->parent->is_writable ? -EROFS : is_utf8(at->name, at->name_length) ? 0 : -EILSEQ;
}

void note_change(node *changed) {
  changed->modified = host_now(WALL_CLOCK);
  changed->is_changed = true;
  io_note(FLAG_FILES_CHANGED);
}

int create_at(place *empty, node_kind kind) {
  int error = check_new_name(empty);
  if (error) return error;
  note_change(empty->found = node_new(empty->parent, empty->name, empty->name_length, kind));
  empty->parent->modified = empty->found->modified;
  return 0;
}

int fs_mkdir(int folder, const char *path) {
  place at;
  int error = find_place(folder, path, &at);
  return error ? error : at.found ? -EEXIST : create_at(&at, FOLDER);
}

static int check_removal(const place *at, bool is_folder) {
  if (!at->found) return -ENOENT;
  if (is_folder != (at->found->kind == FOLDER)) return is_folder ? -ENOTDIR : -EISDIR;
  if (!at->parent) return -EINVAL; // The path is the root, or ends with a dot.
  return !at->parent->is_writable ? -EROFS : at->found->first ? -ENOTEMPTY : 0;
}

int fs_remove(int folder, const char *path, bool is_folder) {
  place at;
  int error = find_place(folder, path, &at);
  if (error || (error = check_removal(&at, is_folder))) return error;
  note_change(at.parent);
  node_remove(at.found);
  return 0;
}

int fs_rename(int folder, const char *path, int new_folder, const char *new_path) {
  place from, to;
  int error = find_place(folder, path, &from);
  if (error || (error = find_place(new_folder, new_path, &to))) return error;
  if (!from.found) return -ENOENT;
  if (!from.parent || !to.parent) return -EBUSY;
  if (!from.parent->is_writable) return -EROFS;
  if (from.found == to.found) return 0;
  bool is_folder = from.found->kind == FOLDER;
  if (to.must_be_folder && !is_folder) return -ENOTDIR;
  for (const node *above = to.parent; above; above = above->parent) {
    if (above == from.found) return -EINVAL;
  }
  if ((error = to.found ? check_removal(&to, is_folder) : check_new_name(&to))) return error;
  if (to.found) node_remove(to.found);
  node_move(from.found, to.parent, to.name, to.name_length);
  for (node *each = from.found; each; each = node_after(each, from.found)) each->is_changed = true;
  note_change(from.parent);
  note_change(to.parent);
  return 0;
}

int fs_stat(int folder, const char *path, struct stat *facts) {
  node *found;
  int error = find_node(folder, path, &found);
  if (error) return error;
  mode_t mode = found->kind == STREAM ? S_IFCHR | 0666 : found->kind == FOLDER ? S_IFDIR | 0555 : S_IFREG | 0444;
  struct timespec time = {found->modified / 1000000000, found->modified % 1000000000};
  if (time.tv_nsec < 0) time.tv_sec--, time.tv_nsec += 1000000000;
  *facts = (struct stat){
      .st_dev = 1, .st_ino = found->number, .st_nlink = found->parent || found == fs.root,
      .st_mode = mode | (found->is_writable ? S_IWUSR : 0), .st_size = found->bytes.size,
      .st_blksize = found->kind == STREAM ? 0 : 4096, .st_blocks = found->bytes.size / 512 + !!(found->bytes.size % 512),
      .st_atim = time, .st_mtim = time, .st_ctim = time,
  };
  return 0;
}

int fs_set_modified(int folder, const char *path, int64_t nanoseconds) {
  node *found;
  int error = find_node(folder, path, &found);
  if (error || !found->is_writable) return error ? error : -EROFS;
  found->modified = nanoseconds;
  return 0;
}

static int find_folder(const char *path, node **result) {
  int error = find_node(AT_FDCWD, path, result);
  return error ? error : (*result)->kind == FOLDER ? 0 : -ENOTDIR;
}

int fs_chdir(const char *path) {
  node *folder;
  int error = find_folder(path, &folder);
  if (!error) set_current(folder);
  return error;
}

int fs_getcwd(char *to, size_t room) {
  working_folder();
  if (is_removed(fs.current)) return -ENOENT;
  if (!room) return -ERANGE;
  *to = '/';
  int length = node_path(fs.current, fs.root, to + 1, room - 1);
  return length < 0 ? length : 0;
}

int fs_list(const char *path, char **names) {
  node *folder;
  int error = find_folder(path, &folder);
  if (error) return error;
  size_t size = 1;
  for (node *each = folder->first; each; each = each->next) size += strlen(each->name) + 1;
  char *at = *names = allocate_zeros(size);
  for (node *each = folder->first; each; each = each->next) at += strlen(strcpy(at, each->name)) + 1;
  return 0;
}
