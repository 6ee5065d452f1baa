/* Reading a step's arguments. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "oracle.h"

_Noreturn void fail(const Step *step, const char *why) {
  fprintf(stderr, "%s: %s %s\n", why, step->call, step->arguments);
  exit(1);
}

bool calls(const Step *step, const char *call) { return strcmp(step->call, call) == 0; }

/* What follows `key=`, or NULL. */
static const char *find(const Step *step, const char *key) {
  size_t len = strlen(key);
  for (const char *at = step->arguments; *at; at += strcspn(at, " "), at += *at == ' ')
    if (strncmp(at, key, len) == 0 && at[len] == '=') return at + len + 1;
  return NULL;
}

bool has(const Step *step, const char *key) { return find(step, key) != NULL; }

bool says(const Step *step, const char *key, const char *word) {
  const char *value = find(step, key);
  return value && strcspn(value, " ") == strlen(word) && strncmp(value, word, strlen(word)) == 0;
}

Numbers numbers(const Step *step, const char *key) {
  Numbers list = {0};
  const char *at = find(step, key);
  if (!at) fail(step, key);
  while (*at && *at != ' ') {
    if (list.len == MOST_NUMBERS) fail(step, "too many numbers");
    char *end;
    list.at[list.len++] = (int)strtol(at, &end, 10);
    at = end + (*end == ',');
  }
  return list;
}

int number(const Step *step, const char *key) { return numbers(step, key).at[0]; }
