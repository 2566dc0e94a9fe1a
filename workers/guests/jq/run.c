// Runs a filter as the jq command would, in place of its `main`, and reports how that ended.
#include <stdlib.h>
#include <string.h>

#include "glue.h"
#include "oniguruma.h"

// jq's exit statuses.
enum { SUCCESS = 0, LAST_WAS_FALSE = 1, NOT_READ = 2, NOT_COMPILED = 3, NO_OUTPUT = 4, FAILED = 5 };
enum { MAX_MESSAGE_BYTES = 2000 };

static jq_state *jq;
static jv prepared_context; // It is invalid unless a filter has been prepared, after which each job is a call of that.

static struct {
  input_format format;
  bool null_input, raw_output, no_newline, zero_after, exit_status, loads_packages;
  int print_flags;
  // Each of these is a list, which is invalid until it has an item.
  jv folders;        // Those of -L.
  jv file_variables; // The whole flags of --slurpfile and --rawfile.
  jv inputs;         // The files that were named, with null for the source called input.
  jv default_inputs; // The files that may be the input if none was named.
} options;

static struct {
  jv first_error; // What was printed for the first uncaught error, or null. jq's own status tells only of the last.
  jv last_words;  // What was printed for `halt_error`, for a record that --seq skipped, or by the compiler.
  int last_result_status;
} ending;

static jv field(jv object, const char *name) { return jv_object_get(jv_copy(object), jv_string(name)); }

static void write_string(FILE *stream, jv text) {
  output_write(stream, jv_string_value(text), jv_string_length_bytes(jv_copy(text)));
  jv_free(text);
}

// Writes a line to stderr, and returns it.
static jv say(jv line) {
  write_string(stderr, jv_copy(line));
  output_write(stderr, "\n", 1);
  output_flush();
  return line;
}

static void note_error(jv line) {
  line = say(line);
  if (jv_get_kind(ending.first_error) == JV_KIND_NULL) ending.first_error = line;
  else jv_free(line);
}

// Writes a Report (sandpool_workers/wire/messages.py). `line` is 0 if it is not known.
static void report(const char *reason, jv message, int status, int line) {
  const char *text = jv_string_value(message);
  int length = jv_string_length_bytes(jv_copy(message));
  if (length > MAX_MESSAGE_BYTES) length = MAX_MESSAGE_BYTES;
  while (length && strchr(" \t\r\n", text[length - 1])) length--;
  jv fields = JV_OBJECT(jv_string("reason"), jv_string(reason), jv_string("message"), jv_string_sized(text, length),
                        jv_string("exitCode"), status ? jv_number(status) : jv_null(),
                        jv_string("line"), line ? jv_number(line) : jv_null());
  jv json = jv_dump_string(fields, 0);
  io_write(CHANNEL_REPORT, jv_string_value(json), jv_string_length_bytes(jv_copy(json)));
}

static void add(jv *list, jv item) { *list = jv_array_append(jv_is_valid(*list) ? *list : jv_array(), item); }

// Returns what follows the prefix, or NULL if the flag does not start with it.
static const char *after(const char *flag, const char *prefix) {
  return strncmp(flag, prefix, strlen(prefix)) ? NULL : flag + strlen(prefix);
}

// The coordinator has checked these, and spelt each in one way (sandpool_workers/engines/jq.py).
static void set_flag(const char *flag) {
  const char *value;
  const int layout = JV_PRINT_TAB | JV_PRINT_INDENT_FLAGS(7);
  if (!strcmp(flag, "-r")) options.raw_output = true;
  else if (!strcmp(flag, "-j")) options.raw_output = options.no_newline = true;
  else if (!strcmp(flag, "--raw-output0")) options.raw_output = options.no_newline = options.zero_after = true;
  else if (!strcmp(flag, "-s")) options.format.slurp = true;
  else if (!strcmp(flag, "-R")) options.format.raw = true;
  else if (!strcmp(flag, "-n")) options.null_input = true;
  else if (!strcmp(flag, "-e")) options.exit_status = true;
  else if (!strcmp(flag, "-S")) options.print_flags |= JV_PRINT_SORTED;
  else if (!strcmp(flag, "-a")) options.print_flags |= JV_PRINT_ASCII;
  else if (!strcmp(flag, "--seq")) options.format.parser_flags |= JV_PARSE_SEQ;
  else if (!strcmp(flag, "--stream")) options.format.parser_flags |= JV_PARSE_STREAMING;
  else if (!strcmp(flag, "-c")) options.print_flags &= ~layout;
  else if (!strcmp(flag, "--tab")) options.print_flags = (options.print_flags & ~layout) | JV_PRINT_TAB | JV_PRINT_PRETTY;
  else if (!strcmp(flag, "--load-packages")) options.loads_packages = true;
  else if (!strcmp(flag, "-")) add(&options.inputs, jv_null());
  else if ((value = after(flag, "--input="))) add(&options.inputs, jv_string(value));
  else if ((value = after(flag, "--default-input="))) add(&options.default_inputs, jv_string(value));
  else if ((value = after(flag, "--library-path="))) add(&options.folders, jv_string(value));
  else if (after(flag, "--slurpfile=") || after(flag, "--rawfile=")) add(&options.file_variables, jv_string(flag));
  else if ((value = after(flag, "--indent="))) {
    int spaces = atoi(value);
    options.print_flags = (options.print_flags & ~layout) | JV_PRINT_INDENT_FLAGS(spaces);
  }
}

// Reports a file that cannot be used, and returns false.
static bool refuse_file(jv message) {
  report("script_error", say(message), NOT_READ, 0);
  return false;
}

// Adds the variables of --slurpfile and --rawfile, whose flags have the form --rawfile=NAME=FILE.
static bool add_file_variables(jv *args) {
  if (!jv_is_valid(options.file_variables)) return true;
  jv_array_foreach(options.file_variables, index, flag) {
    bool is_raw = after(jv_string_value(flag), "--rawfile=");
    const char *start = strchr(jv_string_value(flag), '=') + 1, *file = strchr(start, '=') + 1;
    jv name = jv_string_sized(start, file - 1 - start);
    jv words = jv_string_fmt("%s %s %s", is_raw ? "--rawfile" : "--slurpfile", jv_string_value(name), file);
    if (jv_object_has(jv_copy(*args), jv_copy(name))) {
      return refuse_file(jv_string_fmt("jq: %s: args has a variable of that name too", jv_string_value(words)));
    }
    jv data = load_file(file, is_raw);
    if (!jv_is_valid(data)) {
      const char *why = jv_string_value(data = jv_invalid_get_msg(data));
      return refuse_file(jv_string_fmt("jq: %s %s: %s", is_raw ? "Cannot read" : "Bad JSON in", jv_string_value(words), why));
    }
    *args = jv_object_set(*args, name, data);
  }
  return true;
}

// Settles `options.inputs`. Call this after compiling, which tells which files the filter imports.
static bool choose_input_files(jv context) {
  if (jv_is_valid(options.default_inputs) && !jv_array_length(field(context, "sources"))) {
    jv_array_foreach(options.default_inputs, index, name) {
      if (!was_loaded(jv_string_value(name))) add(&options.inputs, name);
    }
  }
  if (!jv_is_valid(options.inputs)) return true;
  // A source's file is left out of the working folder if it does not fit, which the coordinator's check cannot foresee.
  jv_array_foreach(options.inputs, index, name) {
    jv verdict = jv_get_kind(name) == JV_KIND_STRING ? check_file(jv_string_value(name)) : jv_true();
    if (!jv_is_valid(verdict)) return refuse_file(jq_format_error(verdict));
  }
  return true;
}

static void choose_input(jv context) {
  if (jv_is_valid(options.inputs)) return input_from_files(options.inputs, options.format);
  // An empty pipe is the input only under -e, which must then fail as it does in jq. Otherwise it is no source, because
  // a caller that pipes nothing on purpose cannot be told from it.
  jv aliases = field(context, options.exit_status ? "aliases" : "sources");
  if (jv_equal(jv_copy(aliases), JV_ARRAY(jv_string("input")))) return input_from_files(JV_ARRAY(jv_null()), options.format);
  jv texts = jv_object();
  jv_array_foreach(aliases, index, alias) {
    size_t size;
    char *text = read_part(PART_FIRST_SOURCE + index, &size);
    texts = jv_object_set(texts, alias, jv_string_sized(text, size));
    free(text);
  }
  bool chooses_how_to_read = options.null_input || options.format.slurp || options.format.raw || options.format.parser_flags;
  bool is_empty = chooses_how_to_read && !jv_array_length(aliases);
  input_from_string(is_empty ? jv_string("") : jv_dump_string(texts, 0), options.format);
}

static jv variables_for(jv args) {
  jv all = JV_OBJECT(jv_string("positional"), jv_array(), jv_string("named"), jv_copy(args));
  jv variables = jv_object_set(args, jv_string("ARGS"), all);
  jv configuration = jv_string("JQ_BUILD_CONFIGURATION");
  if (jv_object_has(jv_copy(variables), jv_copy(configuration))) return variables;
  return jv_object_set(variables, configuration, jv_string("sandpool"));
}

// Returns false, and writes nothing, for a string that --raw-output0 cannot tell from two.
static bool write_result(jv result) {
  jv_kind kind = jv_get_kind(result);
  if (!options.raw_output || kind != JV_KIND_STRING) {
    if (options.format.parser_flags & JV_PARSE_SEQ) output_write(stdout, "\x1e", 1);
    jv_dumpf(result, stdout, options.print_flags);
  } else if (options.print_flags & JV_PRINT_ASCII) {
    jv_dumpf(result, stdout, JV_PRINT_ASCII);
  } else if (options.zero_after && memchr(jv_string_value(result), 0, jv_string_length_bytes(jv_copy(result)))) {
    jv_free(result);
    return false;
  } else {
    write_string(stdout, result);
  }
  if (!options.no_newline) output_write(stdout, "\n", 1);
  if (options.zero_after) output_write(stdout, "", 1);
  output_flush();
  ending.last_result_status = kind == JV_KIND_FALSE || kind == JV_KIND_NULL ? LAST_WAS_FALSE : SUCCESS;
  return true;
}

static void filter(jv value) {
  jq_start(jq, value, 0);
  jv result;
  while (jv_is_valid(result = jq_next(jq))) {
    if (!write_result(result)) {
      result = jv_invalid_with_msg(jv_string("Cannot dump a string containing NUL with --raw-output0 option"));
      break;
    }
  }
  if (jq_halted(jq) || !jv_invalid_has_msg(jv_copy(result))) {
    jv_free(result);
    return;
  }
  jv error = jv_invalid_get_msg(result), position = input_position();
  bool is_text = jv_get_kind(error) == JV_KIND_STRING;
  error = is_text ? with_module_advice(error) : jv_dump_string(error, 0);
  const char *remark = is_text ? "" : " (not a string)";
  note_error(jv_string_fmt("jq: error (at %s)%s: %s", jv_string_value(position), remark, jv_string_value(error)));
  jv_free(position);
  jv_free(error);
}

static void filter_each_value(void) {
  while (!jq_halted(jq)) {
    jv value = input_next();
    if (jv_is_valid(value)) {
      filter(value);
      continue;
    }
    if (!jv_invalid_has_msg(jv_copy(value))) return;
    jv problem = jv_invalid_get_msg(value);
    if (!(options.format.parser_flags & JV_PARSE_SEQ)) {
      note_error(jv_string_fmt("jq: parse error: %s", jv_string_value(problem)));
      return;
    }
    jv_free(ending.last_words);
    ending.last_words = say(jv_string_fmt("jq: ignoring parse error: %s", jv_string_value(problem)));
    jv_free(problem);
  }
}

static void filter_input(void) {
  if (options.null_input) filter(jv_null());
  else filter_each_value();
}

// This does not use strspn, since the C library's first measures the whole of its text.
static bool is_blank(const char *text, size_t size) {
  while (size && (*text == ' ' || *text == '\t' || *text == '\r')) text++, size--;
  return !size;
}

// Filters each line as an input of its own, which a filter cannot tell from a job for each, since it keeps no state.
// This stops at the first line that does more than print, and the coordinator then runs that one as a job.
static void filter_each_record(const char *records, size_t size) {
  for (size_t at = 0, length; at < size; at += length, io_mark(at)) {
    const char *line = records + at, *newline = memchr(line, '\n', size - at);
    size_t text_length = newline ? (size_t)(newline - line) : size - at;
    length = text_length + (newline != NULL);
    if (is_blank(line, text_length)) continue;
    input_from_record(line, text_length - (line[text_length - 1] == '\r'), options.format);
    ending.last_result_status = NO_OUTPUT;
    filter_input();
    if (jq_halted(jq) || io_length(CHANNEL_STDERR) || (options.exit_status && ending.last_result_status)) return;
  }
}

// Prints the message of `halt_error`, if there is one, and returns the status that the filter halted with.
static int finish_halting(void) {
  jv code = jq_get_exit_code(jq), message = jq_get_error_message(jq);
  if (jv_get_kind(message) == JV_KIND_STRING) {
    write_string(stderr, jv_copy(ending.last_words = message));
    output_flush();
  } else if (jv_is_valid(message) && jv_get_kind(message) != JV_KIND_NULL) {
    ending.last_words = say(jv_dump_string(message, 0));
  }
  if (!jv_is_valid(code)) return SUCCESS;
  int status = jv_get_kind(code) == JV_KIND_NUMBER ? (int)jv_number_value(code) : FAILED;
  if (status >= 0) return status;
  // jq takes a negative status for success, except under -e, which drops the sign.
  return !options.exit_status ? SUCCESS : status == INT32_MIN ? INT32_MAX : -status;
}

static void report_ending(void) {
  int status = jq_halted(jq) ? finish_halting() : options.exit_status ? ending.last_result_status : SUCCESS;
  if (jv_get_kind(ending.first_error) != JV_KIND_NULL) {
    report("script_error", ending.first_error, jq_halted(jq) && status ? status : FAILED, 0);
  } else if (status) {
    const char *colon = jv_string_length_bytes(jv_copy(ending.last_words)) ? ": " : "";
    jv start = jv_string_fmt("jq exited with status %d%s", status, colon);
    report("script_error", jv_string_concat(start, ending.last_words), status, 0);
  }
}

static void report_compile_errors(void) {
  static const char PLACE[] = "at <top-level>, line ";
  const char *place = strstr(jv_string_value(ending.last_words), PLACE);
  report("syntax_error", ending.last_words, NOT_COMPILED, place ? atoi(place + sizeof PLACE - 1) : 0);
}

static void on_compile_error(void *, jv error) {
  jv line = say(with_module_advice(jq_format_error(error)));
  ending.last_words = jv_string_append_str(jv_string_concat(ending.last_words, line), "\n");
}

static jv on_input(jq_state *, void *) { return input_next(); }

static void on_debug(void *, jv value) {
  jv_dumpf(JV_ARRAY(jv_string("DEBUG:"), value), stderr, options.print_flags & ~JV_PRINT_PRETTY);
  output_write(stderr, "\n", 1);
  output_flush();
}

static void on_stderr(void *, jv value) {
  write_string(stderr, jv_get_kind(value) == JV_KIND_STRING ? value : jv_dump_string(value, 0));
  output_flush();
}

void engine_setup(void) {
  onig_set_parse_depth_limit(1024); // The jq command sets the same limit, to bound a pattern's use of the stack.
  OnigEncoding encodings[] = {ONIG_ENCODING_UTF8};
  if (onig_initialize(encodings, 1) || !(jq = jq_init())) abort();
  jq_set_attr(jq, jv_string("JQ_LIBRARY_PATH"), jv_array());
  jq_set_attr(jq, jv_string("JQ_ORIGIN"), jv_string("."));
  jq_set_attr(jq, jv_string("PROGRAM_ORIGIN"), jv_string("."));
  jq_set_error_cb(jq, on_compile_error, NULL);
  jq_set_input_cb(jq, on_input, NULL);
  jq_set_debug_cb(jq, on_debug, NULL);
  jq_set_stderr_cb(jq, on_stderr, NULL);
  builtins_prepare(jq);
  ending.first_error = jv_null();
  ending.last_words = jv_string("");
  ending.last_result_status = NO_OUTPUT;
}

static void run_compiled(jv context) {
  if (!choose_input_files(context)) return;
  choose_input(context);
  filter_input();
  report_ending();
}

// A call has either lines of records in place of a script, or else the source called input.
static void call_prepared(void) {
  size_t size;
  const char *records = read_part(PART_SCRIPT, &size);
  if (size) filter_each_record(records, size);
  else run_compiled(prepared_context);
}

// Nothing is freed at the end, since the worker puts all of this memory back as it was.
void engine_run(void) {
  if (jv_is_valid(prepared_context)) return call_prepared();
  size_t size;
  char *text = read_part(PART_CONTEXT, &size);
  jv context = jv_parse_sized(text, size);
  free(text);
  if (!jv_is_valid(context)) {
    report("script_error", jv_string_concat(jv_string("jq cannot be given these args: "), jv_invalid_get_msg(context)), 0, 0);
    return;
  }
  const char *script = read_part(PART_SCRIPT, &size);
  if (strlen(script) != size) {
    report("syntax_error", jv_string("a jq filter cannot hold a zero byte; in a string, write \\u0000"), 0, 0);
    return;
  }
  jv flags = field(context, "flags");
  jv_array_foreach(flags, index, flag) set_flag(jv_string_value(flag));
  jv args = field(context, "args");
  if (options.loads_packages) {
    options.loads_packages = false; // Every later job starts from the memory that this one leaves.
    if (!load_packages(jq, args)) report_compile_errors();
    return;
  }
  if (!add_file_variables(&args)) return;
  if (jv_is_valid(options.folders)) {
    jq_set_attr(jq, jv_string("JQ_LIBRARY_PATH"), jv_array_concat(options.folders, jq_get_lib_dirs(jq)));
  }
  if (!jq_compile_args(jq, script, variables_for(args))) {
    report_compile_errors();
    return;
  }
  jv goal = field(context, "goal");
  if (!jv_is_valid(goal)) run_compiled(context);
  else if (!strcmp(jv_string_value(goal), "prepare")) prepared_context = context;
}
