/** Completes a sentence that begins with the file's path. */
export const PROPERTIES_NOT_READ =
  'is a .properties file, and only YAML is read. Save it as application.yaml, with ": " for the = after each key. ' +
  'The dotted keys can stay.';

export const USE_A_COLON = 'Write "key: value", not "key=value".';

/** The start of a line of a .properties file. */
export const PROPERTIES_LINE = /^\s*[\w.[\]-]+\s*=/;

/** Some of the patterns are quadratic. */
const LONGEST_EXAMINED = 300;

const ADVICE_BY_SIGN: [sign: RegExp, advice: string][] = [
  [/^ *\t/, 'It is indented with a tab: use spaces.'],
  [/^(```|<{7}|={7}|>{7})/, 'Remove the code fence, or resolve the merge conflict.'],
  [/[\u00A0\u202F\u3000]/, 'It holds a no-break or wide space: type a plain one.'],
  [PROPERTIES_LINE, USE_A_COLON],
  [/(\[|[^$]\{)(.*[^"'])?\$\{/, 'Inside { } or [ ], quote a placeholder: "${NAME:default}".'],
  [/".*\\|: [@%`]/, 'Put the value between single quotes.'],
];
const GENERAL_ADVICE = 'Check the indentation, that each key ends in ": ", and that quotes and brackets are closed.';

/** How to mend a line that is not YAML. The parser's own message quotes the source, where a password may stand. */
export function adviceOn(line: string): string {
  const start = line.slice(0, LONGEST_EXAMINED);
  for (const [sign, advice] of ADVICE_BY_SIGN) {
    if (sign.test(start)) return advice;
  }
  return GENERAL_ADVICE;
}
