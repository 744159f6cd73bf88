// As much of the shell's language as it takes to read a command without running it.

type Variables = Readonly<Record<string, string | undefined>>;

/** Text in quotes, or a character after a backslash. */
export const QUOTED = /'[^']*'|"(?:\\.|[^"\\])*"|\\./gs;
/** With its quotes, up to a space or an operator. */
export const WORD = new RegExp(String.raw`(?:${QUOTED.source}|\$\{[^{}]*\}|[^\s'"\\;&|()<>])+`, 'gs');
/** An operator, a redirection, a comment or a word. */
export const TOKEN = new RegExp(String.raw`&&|\|\||\d*(?:[<>]&[\d-]|>>|[<>])|[;|&()\n]|#[^\n]*|${WORD.source}`, 'gs');
const PIECE = /'([^']*)'?|"((?:\\.?|[^"\\])*)"?|\\(.?)|([^'"\\]+)/gs;

/** A word as the program gets it. With `env`, `~` and plain variables are filled in. Its last quote may be open. */
export function unquote(word: string, env?: Variables): string {
  const expand = (text: string): string =>
    text.replace(
      /\\([$"\\`])|\$(\w+)|\$\{(\w+)\}/g,
      (typed, escaped, name, braced) => escaped ?? (env ? (env[name ?? braced] ?? '') : typed),
    );
  return (env ? word.replace(/^~(?=\/|$)/, '${HOME}') : word).replace(
    PIECE,
    (_, single, double, escaped, bare) => single ?? escaped ?? expand(double ?? bare),
  );
}

/** It takes a script after `-c`, and that script's parameters after it. */
export function isShell(program: string): boolean {
  return /(?:^|\/)(?:ba|da|a|z|k)?sh$/.test(program);
}

/** The script of `sh -c SCRIPT`, for the shells whose language is read here: sh, dash and bash. */
export function scriptOf([program = '', option = '', script]: readonly string[]): string | undefined {
  return /(?:^|\/)(?:ba|da)?sh$/.test(program) && /^-\w*c$/.test(option) ? script : undefined;
}
