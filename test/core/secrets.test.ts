import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { test } from 'node:test';
import fc from 'fast-check';
import { hideSecrets } from '../../src/core/secrets.ts';
import { secretsInCommand, shownCommand } from '../../src/core/shown-command.ts';
import { shellQuote } from '../../src/core/text.ts';

const PEM = generateKeyPairSync('rsa', { modulusLength: 1024 }).privateKey.export({ type: 'pkcs8', format: 'pem' });
const json = (text) => JSON.stringify(text).slice(1, -1);
const ESCAPES = {
  plain: (text) => text,
  json,
  jsonInJson: (text) => json(json(text)),
  phpJson: (text) =>
    json(text)
      .replaceAll('/', '\\/')
      .replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`),
  url: encodeURIComponent,
  lowerCaseUrl: (text) => encodeURIComponent(text).replace(/%../g, (code) => code.toLowerCase()),
  form: (text) => String(new URLSearchParams({ a: text })).slice(2),
  shell: (text) => shellQuote(text).replace(/^'(.*)'$/s, '$1'),
  html: (text) => text.replace(/[&"']/g, (character) => ({ '&': '&amp;', '"': '&quot;', "'": '&#039;' })[character]),
  backslashes: (text) => text.replace(/[ -/:-@[-`{-~]/g, '\\$&'),
};

test('a secret is hidden however it is escaped, and nothing else is', () => {
  const middle = fc.string({ unit: fc.constantFrom(...`ab1 /+=&%'"\\$!~é😀\n\t`), minLength: 4 });
  fc.assert(
    fc.property(middle, fc.constantFrom(...Object.values(ESCAPES)), (text, escaped) => {
      const secret = `Q${text}Z`;
      assert.equal(hideSecrets(`got <${escaped(secret)}> back`, { API_TOKEN: secret }), 'got <***> back');
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test('wherever the text is cut, no more than a few characters of a key are left', () => {
  for (const [name, escaped] of Object.entries(ESCAPES)) {
    const printed = escaped(PEM.trim());
    for (let cut = 0; cut < printed.length; cut += 13) {
      const shown = hideSecrets(`${printed.slice(cut)}\nfailed: why\n`, { SIGNING_KEY: PEM });
      // A cut inside an escape leaves the rest of that one line.
      const isInEscape = /[%\\]/.test(printed.slice(Math.max(0, cut - 2), cut));
      const expected = isInEscape ? /^[^*]{0,80}(\*{3}[^*]{0,5})*\nfailed: why\n$/ : /^(\*{3}|.{0,15})\nfailed: why\n$/;
      assert.match(shown, expected, `${name} at ${cut}`);
    }
  }
});

test('the lines of a key are hidden among other text, and a key from a file is hidden too', () => {
  const [, first, second] = PEM.split('\n');
  for (const SIGNING_KEY of [PEM, json(PEM)])
    assert.equal(hideSecrets(`[a] ${first}\r\n[a] ${second}\r\n`, { SIGNING_KEY }), '[a] ***\r\n[a] ***\r\n');
  assert.equal(hideSecrets(`bad key: ${PEM}failed`, {}), 'bad key: ***\nfailed');
  assert.equal(hideSecrets(`${PEM.slice(100)}failed`, {}), '***\nfailed');
  assert.equal(hideSecrets(`bad key: ${PEM.slice(0, 150)}\nit failed`, {}), 'bad key: ***\nit failed');
});

test('overlapping secrets leave nothing of each other', () => {
  const env = { A_KEY: 'abcdef', B_KEY: 'abcdef-123456', C_KEY: '456789xyz', D_KEY: 'ababab' };
  assert.equal(hideSecrets('1 abcdef-123456789xyz 2 abababab 3', env), '1 *** 2 *** 3');
});

test("a URL's password is hidden on its own too, and other values are not", () => {
  const env = { DATABASE_URL: 'mysql://app:hunter22@db/shop', APP_ENV: 'production', PIN_KEY: '123' };
  assert.equal(hideSecrets('production: hunter22 refused, 123', env), 'production: *** refused, 123');
});

test('a secret of backslashes does not stall the search', () => {
  assert.equal(hideSecrets(`a${'\\'.repeat(300)}`, { A_KEY: `${'\\'.repeat(60)}a` }).length, 301);
});

test('so is one in a PHP stack trace, a decoded URL password, and one that a command sets', () => {
  const env = {
    STRIPE_SECRET: 'hunter2stripe1415926',
    DATABASE_URL: 'mysql://app:p%40ssword@db',
    MYSQL_PWD: 'my-own-pw',
    PWD: '/srv/shop',
  };
  const others = secretsInCommand([
    '/bin/sh',
    '-c',
    "MY_PASSWORD='in command' exec php w.php --token=in-option --queue=orders",
  ]);
  assert.equal(
    hideSecrets("connect('hunter2stripe14...') p@ssword my-own-pw in command in-option orders /srv/shop", env, others),
    "connect('***') *** *** *** *** orders /srv/shop",
  );
});

test('a shown command hides what is named like a secret, however short or quoted, and nothing else', () => {
  for (const [script, shown = script] of [
    ["PIN_KEY=12 w --secret='x y' --pass 'a b'; next", 'PIN_KEY=*** w --secret=*** --pass ***; next'],
    ['w "${DB_PASSWORD:-fallbackpw}" ${A_KEY=a b} ${N:-3}', 'w "${DB_PASSWORD:-***}" ${A_KEY=***} ${N:-3}'],
    ['w "--api-key=q r s" --token \\\n a\\ b -v', 'w --api-key=*** --token   *** -v'],
    [
      'curl -H \'Authorization: Bearer t\' -d \'{"password":"p"}\' url',
      'curl -H "Authorization: ***" -d {"password":*** url',
    ],
    ['ssh h "w --token \'a b\' -v"', 'ssh h "w --token *** -v"'],
    ["php artisan auth:clear-resets --env=production 'a  b' ${A:-b c} it\\'s"],
  ])
    assert.equal(shownCommand(['/bin/sh', '-c', script], [], [])[2], shown);
  const list = [
    '-H',
    'Authorization: Bearer tok123456',
    '--api-key=q r s',
    '--token',
    'a b',
    'tok123456',
    '--pin=47',
    '147',
  ];
  assert.equal(
    shownCommand(list, [], ['47']).join('|'),
    '-H|Authorization: ***|--api-key=***|--token|***|***|--pin=***|147',
  );
});
