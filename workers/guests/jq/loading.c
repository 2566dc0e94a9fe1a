// Finds and reads whole files: modules, imported data, and those of --slurpfile and --rawfile.
//
// jq's own linker.c searches for modules, and this answers it from the job's file system. It also takes the place of
// jv_file.c, which needs the C library's streams and would leave a byte order mark in a module.
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "files/files.h"
#include "glue.h"
#include "jq_parser.h"
#include "jv_alloc.h"

// The set of files that have been read, as an object whose keys are their real paths. It is invalid until the first.
static jv loaded;
// What follows the error about a missing module, to name the owner's packages.
static const char *package_advice = "";

// The build renames this, in jq's code too, so that the C library's is not used.
int stat(const char *restrict path, struct stat *restrict facts) {
  int error = fs_stat(AT_FDCWD, path, facts);
  if (error) errno = -error;
  return error ? -1 : 0;
}

// Returns the one absolute path of a file that exists, by which jq knows a module that it has met before.
jv jq_realpath(jv path) {
  const char *at = jv_string_value(path);
  struct stat facts;
  if (stat(at, &facts)) return path;
  char *real = jv_mem_alloc(sizeof WORKING_FOLDER + strlen(at) + 1);
  char *end = stpcpy(real, *at == '/' ? "" : WORKING_FOLDER);
  for (size_t length; *(at += strspn(at, "/")); at += length) {
    length = strcspn(at, "/");
    if (length > 2 || strncmp(at, "..", length)) {
      *end++ = '/';
      end = mempcpy(end, at, length);
    } else if (length == 2 && end > real) {
      end = memrchr(real, '/', end - real); // There are no links, so this is the folder above.
    }
  }
  jv_free(path);
  path = end > real ? jv_string_sized(real, end - real) : jv_string("/");
  free(real);
  return path;
}

size_t byte_order_mark_length(const char *text, size_t size) {
  return size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
}

jv check_encoding(const char *name, const char *start, size_t size) {
  if (size < 2 || (memcmp(start, "\xff\xfe", 2) && memcmp(start, "\xfe\xff", 2))) return jv_true();
  return jv_invalid_with_msg(jv_string_fmt("%s is UTF-16, which jq cannot read; save it as UTF-8", name));
}

jv check_file(const char *name) {
  struct stat facts;
  const char *why = stat(name, &facts) ? strerror(errno) : S_ISREG(facts.st_mode) ? NULL : "It's a directory";
  if (!why) return jv_true();
  return jv_invalid_with_msg(jv_string_fmt("Could not open %s: %s; %s", name, why, fs_missing_file_advice()));
}

// Returns an array of all the values in a text, or else the first error.
static jv parse_values(const char *text, size_t size) {
  jv_parser *parser = jv_parser_new(0);
  jv_parser_set_buf(parser, text, size, false);
  jv values = jv_array(), value;
  while (jv_is_valid(value = jv_parser_next(parser))) values = jv_array_append(values, value);
  jv_parser_free(parser);
  if (!jv_invalid_has_msg(jv_copy(value))) return values;
  jv_free(values);
  return value;
}

static jv read_file(const char *name, bool raw) {
  jv result = check_file(name);
  if (!jv_is_valid(result)) return result;
  struct stat facts;
  stat(name, &facts);
  if (facts.st_size >= INT_MAX) {
    return jv_invalid_with_msg(jv_string_fmt("%s is too large to hold whole; read it as an input", name));
  }
  char *text = jv_mem_alloc(facts.st_size + 1);
  int descriptor = fs_open(AT_FDCWD, name, O_RDONLY);
  size_t size = fs_read(descriptor, text, facts.st_size, 0), mark = byte_order_mark_length(text, size);
  fs_close(descriptor);
  if (jv_is_valid(result = check_encoding(name, text, size))) {
    result = raw ? jv_string_sized(text + mark, size - mark) : parse_values(text, size);
  }
  free(text);
  return result;
}

jv load_file(const char *name, bool raw) {
  loaded = jv_object_set(jv_is_valid(loaded) ? loaded : jv_object(), jq_realpath(jv_string(name)), jv_true());
  return read_file(name, raw);
}

// jq's linker calls this. A module's CRLF becomes LF, which matters in a string that spans lines.
jv jv_load_file(const char *name, int raw) {
  jv data = load_file(name, raw);
  const char *suffix = strrchr(name, '.');
  if (jv_get_kind(data) != JV_KIND_STRING || !suffix || strcmp(suffix, ".jq")) return data;
  const char *at = jv_string_value(data), *end = at + jv_string_length_bytes(jv_copy(data));
  jv text = jv_string("");
  for (const char *found; (found = memmem(at, end - at, "\r\n", 2)); at = found + 1) {
    text = jv_string_append_buf(text, at, found - at);
  }
  text = jv_string_append_buf(text, at, end - at);
  jv_free(data);
  return text;
}

bool was_loaded(const char *name) {
  return jv_is_valid(loaded) && jv_object_has(jv_copy(loaded), jq_realpath(jv_string(name)));
}

jv with_module_advice(jv message) {
  static const char START[] = "jq: error: ", MISSING[] = "module not found: ";
  const char *text = jv_string_value(message);
  size_t skipped = strncmp(text, START, sizeof START - 1) ? 0 : sizeof START - 1;
  if (strncmp(text + skipped, MISSING, sizeof MISSING - 1)) return message;
  int length = strlen(text);
  length -= text[length - 1] == '\n';
  jv advised = jv_string_fmt("%.*s; %s%s", length, text, fs_missing_file_advice(), package_advice);
  jv_free(message);
  return advised;
}

// Reports whatever is wrong with a package's file. This does not follow the file's imports,
// since a job may bring what they name.
static bool parses(jq_state *jq, const char *name, bool must_be_module) {
  jv text = read_file(name, true);
  if (!jv_is_valid(text)) {
    jq_report_error(jq, text);
    return false;
  }
  struct locfile *source = locfile_init(jq, name, jv_string_value(text), jv_string_length_bytes(jv_copy(text)));
  block program;
  bool is_sound = !jq_parse(source, &program);
  if (is_sound && must_be_module && block_has_main(program)) {
    jq_report_error(jq, jv_string_fmt("%s has a main expression, but a module may only define functions", name));
    is_sound = false;
  }
  block_free(program);
  locfile_free(source);
  jv_free(text);
  return is_sound;
}

bool load_packages(jq_state *jq, jv loading) {
  jv checked = jv_object_get(jv_copy(loading), jv_string("checked"));
  bool is_sound = true;
  jv_object_foreach(checked, name, must_be_module) {
    is_sound = is_sound && parses(jq, jv_string_value(name), jv_get_kind(must_be_module) == JV_KIND_TRUE);
    jv_free(name);
  }
  jv_free(checked);
  jv names = jv_object_get(jv_copy(loading), jv_string("names"));
  package_advice = jv_string_value(jv_string_concat(jv_string("; the packages are "), names)); // It is never freed.
  jq_set_attr(jq, jv_string("JQ_LIBRARY_PATH"), jv_object_get(loading, jv_string("folders")));
  return is_sound;
}
