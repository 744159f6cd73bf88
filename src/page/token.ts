import { attempt } from '../core/failure.ts';

// Not a cookie, which the browser would send to every other port of the host. Storage belongs to one port.
const STORAGE_KEY = 'tsup-ervisor-token';

let token: string | null = null;
let credential: Promise<string> | undefined;

/** Moves the token of a link out of the address bar. */
export function takeToken(): void {
  const given = /^#token=([\w-]*)/.exec(location.hash)?.[1];
  if (given === undefined) return;
  history.replaceState(null, '', '#/');
  token = given;
  // Where the browser forbids storage, the token lasts until the page is closed.
  attempt(() => localStorage.setItem(STORAGE_KEY, given));
  forgetCredential();
}

/** After a refusal, as each process of `web` has a challenge of its own. */
export function forgetCredential(): void {
  credential = undefined;
}

export function authorization(): Promise<string> {
  credential ??= sign(attempt(() => localStorage.getItem(STORAGE_KEY)) ?? token).catch((error) => {
    forgetCredential();
    throw error;
  });
  return credential.then((text) => `Bearer ${text}`);
}

/** The token itself stays here: while `web` is away, another user's program may answer on its port. */
async function sign(secret: string | null): Promise<string> {
  // A browser has no cryptography for plain HTTP beyond loopback.
  if (!secret || !isSecureContext) return secret || 'none';
  const { challenge } = await (await fetch('api/challenge', { signal: AbortSignal.timeout(3000) })).json();
  const encoder = new TextEncoder();
  const key = await crypto.subtle.importKey('raw', encoder.encode(secret), { name: 'HMAC', hash: 'SHA-256' }, false, [
    'sign',
  ]);
  const signature = new Uint8Array(await crypto.subtle.sign('HMAC', key, encoder.encode(challenge)));
  return Array.from(signature, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
