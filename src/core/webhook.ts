/** Why a POST failed. */
export interface Refusal {
  readonly cause: string;
  /** Null if no answer came. */
  readonly status: number | null;
  readonly retryAfter: string | undefined;
}

const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 60_000;

/** Null if trying again cannot help. `Retry-After` is in seconds, or a date. */
export function retryDelayMs({ status, retryAfter = '' }: Refusal, failures: number, wallMs: number): number | null {
  if (status !== null && status !== 408 && status !== 429 && status < 500) return null;
  const askedMs = /^[\d.]+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - wallMs;
  const ownMs = Math.min(LONGEST_DELAY_MS, FIRST_DELAY_MS * 2 ** (failures - 1));
  return Math.max(ownMs, askedMs || 0);
}

/**
 * Slack takes `&`, `<` and `>` as markup. Mattermost, Rocket.Chat and Discord also act on a bare `@name` and on
 * `[text](url)`, and have no common escape, so a zero-width space breaks those up.
 */
export function asChatText(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replace(/(?<![a-z\d])@|@(?=everyone|here|channel|all\b)|\](?=\()/gi, '$&\u200b');
}
