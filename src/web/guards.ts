import { createHmac, timingSafeEqual } from 'node:crypto';

/** Only these very spellings, as a Host header is anyone's text. */
const LOOPBACK = /^(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])$/;

export const SECURITY_HEADERS = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'cache-control': 'no-store',
} as const;

/** Why a request is from or for another site. Any port will do, as the near end of a tunnel has its own. */
export function whyForeign(
  { host = '', origin }: { readonly host?: string | undefined; readonly origin?: string | undefined },
  ownNames: readonly string[],
): string | null {
  const name = host.toLowerCase().replace(/:\d+$/, '');
  if (!LOOPBACK.test(name) && !ownNames.includes(name))
    return 'The dashboard is not known by this host name. If the name is yours, give it with --allow-host.';
  const isOwnOrigin = origin === undefined || origin === `http://${host}` || origin === `https://${host}`;
  return isOwnOrigin ? null : 'Requests from other sites are refused.';
}

/**
 * A script sends the token. The page sends its signature of this process's challenge, which is worth nothing to
 * whoever takes the port while the dashboard is away.
 */
export function isAuthorized(header: string | undefined, token: string, challenge: string): boolean {
  const given = Buffer.from(/^Bearer (.+)$/i.exec(header ?? '')?.[1] ?? '');
  return [token, createHmac('sha256', token).update(challenge).digest('hex')]
    .map((text) => Buffer.from(text))
    .some((valid) => valid.length === given.length && timingSafeEqual(valid, given));
}

/** An error that has an HTTP status of its own. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function unknown(kind: string, name: string): HttpError {
  return new HttpError(404, `There is no ${kind} called "${name}". A reload may have removed it.`);
}
