import type { ChatFormat } from './spec.ts';

/** Why a POST failed. */
export interface Refusal {
  readonly cause: string;
  /** Null if no answer came. */
  readonly status: number | null;
  readonly retryAfter: string | undefined;
}

const FIRST_DELAY_MS = 1000;
const LONGEST_DELAY_MS = 60_000;
/** Discord refuses a longer message. */
const MOST_CHAT_CHARACTERS = 2000;

/** Null if trying again cannot help. `Retry-After` is in seconds, or a date. */
export function retryDelayMs({ status, retryAfter = '' }: Refusal, failures: number, wallMs: number): number | null {
  if (status !== null && status !== 408 && status !== 429 && status < 500) return null;
  const askedMs = /^[\d.]+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - wallMs;
  const ownMs = Math.min(LONGEST_DELAY_MS, FIRST_DELAY_MS * 2 ** (failures - 1));
  return Math.max(ownMs, askedMs || 0);
}

/** In each format, a worker's words can neither notify a channel nor pose as a link. */
export function webhookBody(event: { readonly text: string }, format: ChatFormat | undefined): object {
  switch (format) {
    case undefined:
      return { ...event, text: asSlackText(event.text) };
    case 'discord':
      return { content: shorten(event.text.replace(/[\\*_~`|[\]<>#]/g, '\\$&')), allowed_mentions: { parse: [] } };
    case 'teams': {
      // A TextRun, unlike a TextBlock, is not read as Markdown.
      const body = [{ type: 'RichTextBlock', inlines: [{ type: 'TextRun', text: shorten(event.text) }] }];
      const content = { type: 'AdaptiveCard', version: '1.2', body };
      const card = { contentType: 'application/vnd.microsoft.card.adaptive', contentUrl: null, content };
      return { type: 'message', attachments: [card] };
    }
  }
}

function shorten(text: string): string {
  if (text.length <= MOST_CHAT_CHARACTERS) return text;
  return `${text.slice(0, MOST_CHAT_CHARACTERS - 1).replace(/\p{Surrogate}$/u, '')}…`;
}

/**
 * Slack takes `&`, `<` and `>` as markup. Mattermost, Rocket.Chat and Discord also act on a bare `@name` and on
 * `[text](url)`, and have no common escape, so a zero-width space breaks those up.
 */
function asSlackText(text: string): string {
  return text
    .replaceAll('&', '&amp;')
    .replaceAll('<', '&lt;')
    .replaceAll('>', '&gt;')
    .replace(/(?<![a-z\d])@|@(?=everyone|here|channel|all\b)|\](?=\()/gi, '$&\u200b');
}
