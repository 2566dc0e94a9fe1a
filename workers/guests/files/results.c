// Tells of the files in the working folder: to the coordinator when a job has succeeded, and to a script that errs.
#include "nodes.h"

enum { MAX_ADVICE_BYTES = 500, MAX_LISTED = 20, PIECE_BYTES = 8192 };

static void write_contents(const contents *bytes) {
  char piece[PIECE_BYTES];
  for (int64_t at = 0; at < bytes->size; at += sizeof piece) {
    size_t count = bytes->size - at < PIECE_BYTES ? bytes->size - at : PIECE_BYTES;
    contents_read(bytes, at, piece, count);
    io_write(CHANNEL_FILES, piece, count);
  }
}

// Writes each file that the script made or changed, if it fits, and the list that sandpool_workers/wire/files.py reads.
EXPORT("collect_files") void collect_files(void) {
  if (!has_file_system()) return;
  node *top = working_folder();
  int returned = 0;
  for (node *file = top; file; file = node_after(file, top)) {
    if (file->kind != REGULAR || !file->is_changed) continue;
    struct {
      int32_t size;
      char name[MAX_FILE_NAME_BYTES + 1];
    } entry;
    int length = node_path(file, top, entry.name, sizeof entry.name);
    size_t entry_size = sizeof entry.size + length + 1;
    if (length < 0 || entry_size > FILE_LIST_ROOM - io_length(CHANNEL_FILE_LIST)) return io_note(FLAG_NAMES_TOO_LONG);
    bool fits = returned < MAX_FILES && file->bytes.size <= io_room();
    entry.size = fits ? file->bytes.size : -1;
    io_write(CHANNEL_FILE_LIST, &entry, entry_size);
    if (fits) write_contents(&file->bytes);
    returned += fits;
    file->is_changed = false; // In a session, a later cell returns it only if that changes it again.
  }
}

const char *fs_missing_file_advice(void) {
  static const char MORE[] = " and more";
  static char advice[MAX_ADVICE_BYTES];
  char *at = advice, *end = advice + sizeof advice - sizeof MORE;
  node *top = working_folder();
  int count = 0;
  for (node *file = top; file; file = node_after(file, top)) {
    if (file->kind != REGULAR) continue;
    const char *before = count ? ", " : "the files in the working folder, " WORKING_FOLDER ", are ";
    size_t gap = strlen(before);
    int length = count++ < MAX_LISTED && at + gap < end ? node_path(file, top, at + gap, end - at - gap) : -1;
    if (length < 0 && at == advice) return "the working folder is " WORKING_FOLDER "; list it to see its files";
    if (length < 0) {
      strcpy(at, MORE);
      break;
    }
    memcpy(at, before, gap);
    at += gap + length;
  }
  return count ? advice : "the working folder, " WORKING_FOLDER ", has no files; the job may have a source instead";
}
