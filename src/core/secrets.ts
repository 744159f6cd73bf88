/** A URL that was taken for a path has lost one of its slashes. */
export function hidePasswords(text: string): string {
  return text.replace(/(:\/\/?[^\s/:@]*:)[^\s/]*@/g, '$1***@').replace(/([?&]sentinel_password=)[^\s&]*/g, '$1***');
}

const SECRET_NAME = /secret|pass|token|key|auth|credential|dsn|[_-]pwd$|webhook|^cookie$/i;
/** A shorter value turns up in other text by chance. */
export const SHORTEST_SECRET = 6;
/** A stack trace of PHP shows this much of each argument. */
const PHP_TRACE_CHARACTERS = 15;
/** A whole PEM key, its start, or its end where the text begins inside it. It may have come from a file. */
const PRIVATE_KEY =
  /-----BEGIN[A-Z ]* PRIVATE KEY-----(?:.*?-----END[A-Z ]* PRIVATE KEY-----|(?:\s+[\w+/=]{16,})*)|^[\w+/=\\\s]*-----END[A-Z ]* PRIVATE KEY-----/gs;

/** For what a process has printed, on its way to the history or an alert. The text may begin inside a secret. */
export function hideSecrets(
  text: string,
  env: Readonly<Record<string, string>>,
  others: readonly string[] = [],
): string {
  return hideValues(text, [...secretsIn(env), ...others]);
}

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name);
}

/** The values of variables that are named like secrets, and the passwords of URLs. */
export function secretsIn(env: Readonly<Record<string, string>>): string[] {
  return Object.entries(env).flatMap(([name, value]) => [
    ...(isSecretName(name) ? [value] : []),
    ...(/^[\w+]+:\/\/[^\s/:@]*:([^\s/]+)@/.exec(value)?.slice(1) ?? []).flatMap((password) => [
      password,
      password.replace(/%([0-7][\da-f])/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16))),
    ]),
  ]);
}

/** Hides each value and each line of one, however it is escaped. All are found before any is hidden, as they may overlap. */
export function hideValues(text: string, values: readonly string[]): string {
  const traced = values.flatMap((value) =>
    value.length > PHP_TRACE_CHARACTERS ? `${value.slice(0, PHP_TRACE_CHARACTERS)}...` : [],
  );
  const pieces = [
    ...traced,
    ...values.flatMap((value) => [value, ...value.split(/\n|\\n/)].map((piece) => piece.trim())),
  ];
  const spans = [
    ...[...new Set(pieces)].flatMap((piece) => (piece.length < SHORTEST_SECRET ? [] : spansOf(piece, text))),
    ...[...text.matchAll(PRIVATE_KEY)].map(({ 0: key, index }): Span => [index, index + key.length]),
  ];
  let [shown, at] = ['', -1];
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    if (start > at) shown += `${text.slice(Math.max(0, at), start)}***`;
    at = Math.max(at, end);
  }
  return hidePasswords(shown + text.slice(Math.max(0, at)));
}

type Span = readonly [start: number, end: number];

function spansOf(secret: string, text: string): Span[] {
  // No escaping changes letters and digits, so this passes over most secrets at once.
  if (
    !text.includes(
      secret
        .match(/[A-Za-z\d]+/g)
        ?.at(-1)
        ?.slice(-SHORTEST_SECRET) ?? '',
    )
  )
    return [];
  const spellings = [...secret].map(spellingsOf);
  /** Not a regular expression, which could backtrack without end among backslashes. */
  const match = (start: number, firstCharacter: number): Span[] => {
    let ends = [start];
    for (let index = firstCharacter; index < spellings.length && ends.length > 0; index += 1) {
      const next = new Set<number>();
      for (const at of ends)
        for (const one of spellings[index] ?? []) if (text.startsWith(one, at)) next.add(at + one.length);
      ends = [...next];
    }
    return ends.map((end) => [start, end]);
  };
  const spans: Span[] = [];
  for (let start = 0; start < text.length; start += 1) spans.push(...match(start, 0));
  for (let cut = 1; cut <= spellings.length - SHORTEST_SECRET; cut += 1) spans.push(...match(0, cut));
  return spans;
}

const SPECIAL_SPELLINGS: Readonly<Record<string, readonly string[]>> = {
  '\n': ['\\n', '\\\\n', '\r\n', ' '],
  '\r': ['\\r', '\\\\r'],
  '\t': ['\\t', '\\\\t'],
  ' ': ['+'],
  "'": ["'\\''", `'"'"'`, '&#039;', '&#39;', '&#x27;', '&apos;'],
  '"': ['&quot;', '&#34;'],
  '&': ['&amp;'],
  '<': ['&lt;'],
  '>': ['&gt;'],
};

/** As it is, and as JSON (also within JSON), a URL, HTML or a shell escapes it. */
function spellingsOf(character: string): string[] {
  if (/[A-Za-z\d]/.test(character)) return [character];
  const hex = (prefix: string, digits: number, codes: readonly number[]): string[] => {
    const lower = codes.map((code) => code.toString(16).padStart(digits, '0'));
    return [lower, lower.map((code) => code.toUpperCase())].map((all) => prefix + all.join(prefix));
  };
  const units = character.split('').map((unit) => unit.charCodeAt(0));
  return [
    ...[0, 1, 2, 3].map((backslashes) => '\\'.repeat(backslashes) + character),
    ...hex('%', 2, [...new TextEncoder().encode(character)]),
    ...hex('\\u', 4, units),
    ...hex('\\\\u', 4, units),
    ...(SPECIAL_SPELLINGS[character] ?? []),
  ];
}
