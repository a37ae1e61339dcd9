/** Completes a sentence that begins with the file's path. */
export const PROPERTIES_NOT_READ =
  'is a .properties file, and only YAML is read. Save it as application.yaml, with ": " for the = after each key. ' +
  'The dotted keys can stay.';

export const USE_A_COLON = 'Write "key: value", not "key=value".';

/** The start of a line of a .properties file. */
export const PROPERTIES_LINE = /^\s*[\w.[\]-]+\s*=/;
